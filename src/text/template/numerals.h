// Numbers as Python reads and writes them, whatever the C library's locale.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace flashmoon::text::jinja {

/// A decimal number with an optional sign, point and exponent, and with single underscores between
/// its digits. It is infinite if it is too large.
std::optional<double> parse_decimal(std::string_view text);

/// With the fewest digits that read back as the same number: 0.1, 2.0, 1e+16.
std::string shortest_decimal(double number);

/// With `places` digits after the point.
std::string fixed_decimal(double number, std::int64_t places);

}  // namespace flashmoon::text::jinja

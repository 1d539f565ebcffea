// The C library's decimal point depends on its locale, so none is given to it or taken from it.
#include "text/template/numerals.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "core/message.h"

namespace flashmoon::text::jinja {
namespace {

constexpr int kMaxPlaces = 100;

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

bool skip_one_of(std::string_view bytes, std::string_view& text) {
  if (text.empty() || bytes.find(text[0]) == std::string_view::npos) return false;
  text.remove_prefix(1);
  return true;
}

int take_sign(std::string_view& text) {
  const bool is_negative = text.starts_with('-');
  skip_one_of("+-", text);
  return is_negative ? -1 : 1;
}

std::string take_digits(std::string_view& text) {
  std::string digits;
  while (!text.empty() && is_digit(text[0])) {
    digits += text[0];
    text.remove_prefix(text.size() > 2 && text[1] == '_' && is_digit(text[2]) ? 2 : 1);
  }
  return digits;
}

std::string digits_in(std::string text) {
  std::erase_if(text, [](char byte) { return !is_digit(byte); });
  return text;
}

double times_power_of_ten(const std::string& digits, std::int64_t exponent) {
  return std::strtod(concat(digits, 'e', exponent).c_str(), nullptr);
}

/// The digits d.ddd, times ten to the exponent.
struct Scientific {
  std::string digits;
  int exponent = 0;
};

Scientific shortest_scientific(double magnitude) {
  // If fewer than 15 digits will do for a normal number, these are they, followed by zeros.
  for (int places = std::isnormal(magnitude) ? 14 : 0;; ++places) {
    std::array<char, 40> buffer{};
    std::snprintf(buffer.data(), buffer.size(), "%.*e", places, magnitude);
    const std::string text = buffer.data();
    const std::string nearest = digits_in(text.substr(0, text.find('e')));
    const int exponent = std::stoi(text.substr(text.find('e') + 1));
    // Doubles lie wider apart above a power of two, so the next digits up may do where these fail.
    for (std::string digits : {nearest, std::to_string(std::stoll(nearest) + 1)}) {
      if (places < 16 && times_power_of_ten(digits, exponent - places) != magnitude) continue;
      while (digits.size() > 1 && digits.ends_with('0')) digits.pop_back();
      return {digits, exponent};
    }
  }
}

const char* sign_of(double number) { return std::signbit(number) ? "-" : ""; }

}  // namespace

std::optional<double> parse_decimal(std::string_view text) {
  const int sign = take_sign(text);
  const std::string whole = take_digits(text);
  const std::string fraction = skip_one_of(".", text) ? take_digits(text) : "";
  std::int64_t exponent = 0;
  if (skip_one_of("eE", text)) {
    const int direction = take_sign(text);
    const std::string digits = take_digits(text);
    if (digits.empty()) return std::nullopt;
    exponent = direction * static_cast<std::int64_t>(std::min(times_power_of_ten(digits, 0), 1e9));
  }
  if (!text.empty() || (whole.empty() && fraction.empty())) return std::nullopt;
  return sign * times_power_of_ten(whole + fraction, exponent - std::ssize(fraction));
}

std::string shortest_decimal(double number) {
  auto [digits, exponent] = shortest_scientific(std::abs(number));
  if (exponent < -4 || exponent >= 16) {
    if (digits.size() > 1) digits.insert(1, ".");
    return concat(sign_of(number), digits, exponent < 0 ? "e-" : "e+",
                  std::abs(exponent) < 10 ? "0" : "", std::abs(exponent));
  }
  if (exponent < 0) return concat(sign_of(number), "0.", std::string(-exponent - 1, '0'), digits);
  const auto point = static_cast<std::size_t>(exponent) + 1;
  digits.resize(std::max(digits.size(), point + 1), '0');
  return sign_of(number) + digits.insert(point, ".");
}

std::string fixed_decimal(double number, std::int64_t places) {
  require(places >= 0 && places <= kMaxPlaces, "rounding to ", places,
          " places is not supported: only 0 to ", kMaxPlaces);
  std::array<char, 320 + kMaxPlaces> buffer{};
  std::snprintf(buffer.data(), buffer.size(), "%.*f", static_cast<int>(places), number);
  std::string digits = digits_in(buffer.data());
  if (places > 0) digits.insert(digits.size() - static_cast<std::size_t>(places), ".");
  return sign_of(number) + digits;
}

}  // namespace flashmoon::text::jinja

// Python's arithmetic, and Jinja's filters of numbers.
#pragma once

#include "text/template/arguments.h"

namespace flashmoon::text::jinja {

/// `+`, `-`, `*`, `/`, `//`, `%` or `**`, of two numbers.
Value arithmetic(std::string_view symbol, const Value& left, const Value& right);

/// `+number` or `-number`.
Value with_sign(std::string_view sign, const Value& number);

/// Empty if the filter is of another kind.
std::optional<Value> number_filter(std::string_view name, const Value& subject,
                                   Arguments& arguments, Budget& budget);

}  // namespace flashmoon::text::jinja

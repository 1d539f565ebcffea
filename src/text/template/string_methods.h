// Python's methods of strings, and Jinja's filters of them.
#pragma once

#include "text/template/arguments.h"

namespace flashmoon::text::jinja {

Value string_method(std::string_view name, std::string_view text, Arguments& arguments,
                    Budget& budget);

/// Empty if the filter is of another kind.
std::optional<Value> string_filter(std::string_view name, const Value& subject,
                                   Arguments& arguments, Budget& budget);

Value join(const std::vector<Value>& pieces, std::string_view separator, Budget& budget);

}  // namespace flashmoon::text::jinja

// Python's methods of dicts and lists, and Jinja's filters of whatever can be iterated.
#pragma once

#include "text/template/arguments.h"

namespace flashmoon::text::jinja {

Value dict_method(std::string_view name, const Value& dict, Arguments& arguments, Budget& budget);
Value array_method(std::string_view name, const Value& array, Arguments& arguments, Budget& budget);

/// Empty if the filter is of another kind.
std::optional<Value> collection_filter(std::string_view name, const Value& subject,
                                       Arguments& arguments, Budget& budget);

}  // namespace flashmoon::text::jinja

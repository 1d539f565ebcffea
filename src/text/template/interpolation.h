// Python's two ways to put values into a string. Only a number may be given a layout, such as
// `03d` or `.2f`.
#pragma once

#include "text/template/arguments.h"

namespace flashmoon::text::jinja {

/// `pattern.format(arguments...)`
Value format_braces(std::string_view pattern, const Arguments& arguments, Budget& budget);

/// `pattern % (values...)`
Value format_percent(std::string_view pattern, const std::vector<Value>& values, Budget& budget);

}  // namespace flashmoon::text::jinja

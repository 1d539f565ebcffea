// Lists and dicts as Python prints them, which is how SmolLM3 is shown its tools.
#pragma once

#include "text/template/value.h"

namespace flashmoon::text::jinja {

/// Python's `repr`.
std::string to_python(const Value& value, Budget& budget);

}  // namespace flashmoon::text::jinja

// The filters, tests, methods and functions that a template may call.
#pragma once

#include "text/template/arguments.h"
#include "text/template/formats.h"

namespace flashmoon::text::jinja {

Value apply_filter(std::string_view name, const Value& subject, Arguments& arguments,
                   Budget& budget);
bool apply_test(std::string_view name, const Value& subject, Arguments& arguments, Budget& budget);
Value call_method(std::string_view name, const Value& subject, Arguments& arguments,
                  Budget& budget);

/// Whether transformers defines a function of this name, which need not be supported here.
bool is_function(std::string_view name);
Value call_function(std::string_view name, Arguments& arguments, Time now, Budget& budget);

}  // namespace flashmoon::text::jinja

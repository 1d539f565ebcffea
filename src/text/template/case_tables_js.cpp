#include "js/value.h"
#include "text/template/case_tables.h"

namespace flashmoon::text::jinja {

std::string to_lower(std::string_view text) { return js::Value(text).call("toLowerCase").text(); }
std::string to_upper(std::string_view text) { return js::Value(text).call("toUpperCase").text(); }

}  // namespace flashmoon::text::jinja

// Python's and Jinja's changes of case. They refuse text that is not valid UTF-8.
#pragma once

#include "text/template/value.h"

namespace flashmoon::text::jinja {

std::string lower(std::string_view text, Budget& budget);
std::string upper(std::string_view text, Budget& budget);
std::string capitalize(std::string_view text, Budget& budget);
/// The method, for which a word starts after any character that has no case.
std::string python_title(std::string_view text, Budget& budget);
/// The filter, for which a word starts after white space, a hyphen or an opening bracket.
std::string jinja_title(std::string_view text, Budget& budget);

}  // namespace flashmoon::text::jinja

// Runs a template's syntax tree.
#pragma once

#include "text/template/formats.h"
#include "text/template/parser.h"

namespace flashmoon::text::jinja {

std::string render(const Node& root, Variables variables, Budget budget, Time now);

}  // namespace flashmoon::text::jinja

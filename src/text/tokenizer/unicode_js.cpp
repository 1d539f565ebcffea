// Borrows the JavaScript host's tables, through `normalize` and web/src/regex.
#include "js/value.h"
#include "text/tokenizer/unicode.h"

namespace flashmoon::text {

std::string to_nfc(std::string_view text) { return js::Value(text).call("normalize").text(); }

struct Regex::Compiled {
  js::Value expression;
};

Regex::Regex(std::string_view pattern)
    : compiled_(std::make_shared<const Compiled>(js::services().call("compileRegex", pattern))) {}

void Regex::for_each_match(std::string_view text, const TextVisitor& visit) const {
  struct Match {
    std::uint32_t begin;
    std::uint32_t end;
  };
  const js::Value found = compiled_->expression.call("findMatches", text);
  std::vector<Match> matches(found["length"].integer() / 2);
  found.read_bytes(0, std::as_writable_bytes(std::span(matches)));
  for (const auto& [begin, end] : matches) visit(text.substr(begin, end - begin));
}

}  // namespace flashmoon::text

#include "text/tokenizer/pattern.h"

#include <algorithm>
#include <array>

#include "core/message.h"
#include "io/diagnosis.h"
#include "text/tokenizer/unicode.h"

namespace flashmoon::text {
namespace {

constexpr std::size_t kMaxPatternBytes = 4096;

struct Rewrite {
  std::string_view from;
  std::string_view to;
};

constexpr std::array<Rewrite, 6> kRewrites{{
    // PCRE2's \s also matches U+180E. JavaScript's also matches U+FEFF, and misses U+0085.
    {R"(\s)", R"(\p{White_Space})"},
    {R"(\S)", R"(\P{White_Space})"},
    {R"(\d)", R"(\p{Nd})"},
    {R"(\D)", R"(\P{Nd})"},
    {".", R"([^\n])"},
    // The engines fold case differently, so only this use of it is taken. U+017F folds to s.
    {"(?i:'s|'t|'re|'ve|'m|'ll|'d)", "(?:'(?:[sS\u017F]|[tTmMdD]|[rRvV][eE]|[lL][lL]))"},
}};

/// Cuts a pattern into items. What it skips is what the engines might read differently.
const Regex& shared_syntax() {
  const std::string_view escape = R"(\\(?:[sSdDrntf^$\\.*+?()\[\]{}|/]|[pP]\{[CLMNPSZ][a-z]?\}))";
  static const Regex syntax(concat(
      R"(\(\?i:'s\|'t\|'re\|'ve\|'m\|'ll\|'d\))",
      R"(|\((?:\?[:=!]|(?![?*])))",                              // A group or lookahead opens.
      R"(|(?:[?*+]|\{[0-9]{1,2}(?:,[0-9]{0,2})?\})(?![?*+{]))",  // One greedy repeat.
      R"(|\[(?![:.=]|\^\])(?:)", escape, R"(|\\-|(?!&&)[^\\\[\]])+\])",  // A class without nesting.
      "|", escape, R"(|[^\\^$?*+(\[\]{}])"));
  return syntax;
}

/// Appends an item, or each member of a class.
void rewrite(std::string_view item, std::string& pattern) {
  const bool is_class = item.starts_with('[');
  while (!item.empty()) {
    const std::string_view part = is_class ? item.substr(0, item[0] == '\\' ? 2 : 1) : item;
    const auto rule = std::ranges::find(kRewrites, part, &Rewrite::from);
    pattern += rule == kRewrites.end() || (is_class && part == ".") ? part : rule->to;
    item.remove_prefix(part.size());
  }
}

}  // namespace

std::string portable_pattern(std::string_view oniguruma) {
  require(oniguruma.size() <= kMaxPatternBytes, "the tokenizer's pattern has ", oniguruma.size(),
          " bytes, and the limit is ", kMaxPatternBytes);
  std::string pattern;
  std::string_view rest = oniguruma;
  shared_syntax().for_each_match(oniguruma, [&](std::string_view item) {
    if (item.data() != rest.data()) return;
    rewrite(item, pattern);
    rest.remove_prefix(item.size());
  });
  require(rest.empty(), "the tokenizer's pattern has unsupported syntax at byte ",
          oniguruma.size() - rest.size(), ": ", io::excerpt(rest, 16));
  return pattern;
}

}  // namespace flashmoon::text

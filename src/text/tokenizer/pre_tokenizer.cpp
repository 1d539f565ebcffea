#include "text/tokenizer/pre_tokenizer.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "io/utf8.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pattern.h"

namespace flashmoon::text {
namespace {

// ByteLevel implies this pattern, which is GPT-2's.
constexpr std::string_view kByteLevelPattern =
    R"('(?:[stmd]|re|ve|ll)| ?(?:\p{L}+|\p{N}+|[^\s\p{L}\p{N}]+)|\s+(?!\S)|\s+)";

/// `names` are in the order of the enum.
template <class Enum>
Enum read_choice(const Setting& choice, std::initializer_list<const char*> names) {
  const auto name = std::ranges::find_if(names, [&](const char* each) { return choice.is(each); });
  if (name == names.end()) choice.refuse();
  return static_cast<Enum>(name - names.begin());
}

Prefix read_prefix(const Setting& step) {
  if (!step["add_prefix_space"].flag(true)) return Prefix::never;  // The older spelling.
  if (step["prepend_scheme"].is_null()) return Prefix::always;
  return read_choice<Prefix>(step["prepend_scheme"], {"never", "first", "always"});
}

}  // namespace

Metaspace::Metaspace(const Setting& step)
    : mark(step["replacement"].snippet()), prefix(read_prefix(step)) {
  if (io::first_character(mark) != mark) step["replacement"].refuse("which is not one character");
}

PreTokenizer::PreTokenizer(const Setting& pre_tokenizer) {
  bool has_metaspace = false;
  for (const Setting& step : pre_tokenizer.steps("pretokenizers")) {
    if (is_byte_level_) step["type"].refuse("which is not supported after ByteLevel");
    if (step["type"].is("Metaspace") && std::exchange(has_metaspace, true)) {
      step["type"].refuse("which is supported only once");
    }
    steps_.push_back(read_step(step));
    is_byte_level_ = step["type"].is("ByteLevel");
  }
}

PreTokenizer::Step PreTokenizer::read_step(const Setting& step) {
  const Setting type = step["type"];
  if (type.is("Split")) return read_split(step);
  if (type.is("Digits")) {
    return {.regex = Regex(step["individual_digits"].flag() ? R"(\p{N})" : R"(\p{N}+)")};
  }
  if (type.is("Metaspace")) {
    const Metaspace spaces(step);
    return {.space = spaces.mark,
            .prefix = spaces.prefix,
            .literal = step["split"].flag(true) ? spaces.mark : "",
            .behavior = Behavior::with_next};
  }
  if (!type.is("ByteLevel")) type.refuse();
  Step byte_level{.prefix = step["add_prefix_space"].flag() ? Prefix::always : Prefix::never};
  if (step["use_regex"].flag(true)) byte_level.regex.emplace(portable_pattern(kByteLevelPattern));
  return byte_level;
}

PreTokenizer::Step PreTokenizer::read_split(const Setting& step) {
  Step split{.behavior = read_choice<Behavior>(
                 step["behavior"],
                 {"Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"}),
             .invert = step["invert"].flag()};
  if (const Setting regex = step["pattern"]["Regex"]; !regex.is_null()) {
    split.regex.emplace(portable_pattern(regex.text()));
  } else {
    split.literal = step["pattern"]["String"].snippet();
  }
  return split;
}

void PreTokenizer::Step::for_each_match(std::string_view piece, const TextVisitor& visit) const {
  if (regex) return regex->for_each_match(piece, visit);
  if (literal.empty()) return;
  for (std::size_t at = piece.find(literal); at != std::string_view::npos;
       at = piece.find(literal, at + literal.size())) {
    visit(piece.substr(at, literal.size()));
  }
}

/// Whether a match, or a gap between two, stays in one word with the one before it.
bool PreTokenizer::Step::joins(bool after_match, bool is_match) const {
  if (behavior == Behavior::with_previous) return is_match && !after_match;
  if (behavior == Behavior::with_next) return after_match && !is_match;
  return behavior == Behavior::contiguous && is_match == after_match;
}

void PreTokenizer::rewrite(std::size_t step, std::string_view piece, bool is_first,
                           const TextVisitor& visit) const {
  if (piece.empty()) return;
  if (step == steps_.size()) return visit(piece);
  const Step& rule = steps_[step];
  const bool is_prefixed =
      (rule.prefix == Prefix::always || (rule.prefix == Prefix::first && is_first)) &&
      !piece.starts_with(' ') && !piece.starts_with(rule.space);
  if (!is_prefixed && rule.space == " ") return cut(step, piece, is_first, visit);
  std::string respelled = Replacement{" ", rule.space}.apply(piece);
  if (is_prefixed) respelled.insert(0, rule.space);
  cut(step, respelled, is_first, visit);
}

void PreTokenizer::cut(std::size_t step, std::string_view piece, bool is_first,
                       const TextVisitor& visit) const {
  const Step& rule = steps_[step];
  std::size_t begin = 0;  // The word so far is [begin, end) of the piece.
  std::size_t end = 0;
  bool after_match = false;
  const auto end_word = [&] {
    rewrite(step + 1, piece.substr(begin, end - begin), is_first && begin == 0, visit);
    begin = end;
  };
  const auto take = [&](std::size_t up_to, bool is_match) {
    if (!rule.joins(after_match, is_match)) end_word();
    end = up_to;
    if (is_match && rule.behavior == Behavior::removed) begin = end;
    after_match = is_match;
  };
  const auto take_match = [&](std::string_view match) {
    const std::size_t at = match.data() - piece.data();
    if (match.empty() && at == end) return;  // Oniguruma finds none right after another.
    if (at > end) take(at, rule.invert);
    take(at + match.size(), !rule.invert);
  };
  rule.for_each_match(piece, std::cref(take_match));
  if (end < piece.size()) take(piece.size(), rule.invert);
  end_word();
}

}  // namespace flashmoon::text

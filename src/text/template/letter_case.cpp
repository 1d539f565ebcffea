#include "text/template/letter_case.h"

#include "core/message.h"
#include "io/utf8.h"
#include "text/template/case_tables.h"
#include "text/template/characters.h"

namespace flashmoon::text::jinja {
namespace {

/// In wasm each look-up is a call to JavaScript.
std::string_view paid_for(std::string_view text, Budget& budget) {
  budget.spend(4);
  budget.read(text, 4);
  io::require_utf8(text, "a text that changes case");
  return text;
}

/// A character as it starts a word, which is not always as a capital.
std::string title_case(std::string_view character, Budget& budget) {
  // UTF-8 sorts as its code points do.
  const auto is_in = [&](std::string_view first, std::string_view last) {
    return first <= character && character <= last;
  };
  if (is_in("\u10D0", "\u10FF")) return std::string(character);  // Georgian has no initials.
  const std::string capitals = upper(character, budget);
  const std::string_view first = first_characters(capitals, 1);
  const std::string_view rest = std::string_view(capitals).substr(first.size());
  const bool is_digraph = is_in("Ǆ", "ǌ") || is_in("Ǳ", "ǳ") || character == "ŉ";
  const bool has_iota_below = is_in("\u1F80", "\u1FFF") && rest.ends_with("\u0399");
  require(!is_digraph && !has_iota_below, "the title case of '", character, "' is not supported");
  return concat(first, lower(rest, budget));
}

/// The longest start of `text` in which no character `ends` a word.
std::string_view first_word(std::string_view text, const auto& ends, Budget& budget) {
  std::size_t size = 0;
  while (size < text.size()) {
    budget.spend(1);
    const std::string_view character = first_characters(text.substr(size), 1);
    if (ends(character)) break;
    size += character.size();
  }
  return text.substr(0, size);
}

std::string change_words(std::string_view text, const auto& ends, const auto& change,
                         Budget& budget) {
  std::string changed;
  while (!text.empty()) {
    const std::string_view word = first_word(text, ends, budget);
    const std::string_view gap = first_characters(text.substr(word.size()), 1);
    if (!word.empty()) changed += change(word, budget);
    changed += gap;
    text.remove_prefix(word.size() + gap.size());
  }
  return changed;
}

}  // namespace

std::string lower(std::string_view text, Budget& budget) {
  return to_lower(paid_for(text, budget));
}

std::string upper(std::string_view text, Budget& budget) {
  return to_upper(paid_for(text, budget));
}

std::string capitalize(std::string_view text, Budget& budget) {
  const std::string_view first = first_characters(text, 1);
  // The whole text goes to lower case, since a sigma's form depends on the letter before it.
  const std::string rest = lower(text, budget).substr(lower(first, budget).size());
  return title_case(first, budget) + rest;
}

std::string python_title(std::string_view text, Budget& budget) {
  const auto has_no_case = [&](std::string_view character) {
    return lower(character, budget) == upper(character, budget);
  };
  return change_words(text, has_no_case, capitalize, budget);
}

std::string jinja_title(std::string_view text, Budget& budget) {
  const auto is_gap = [](std::string_view character) {
    return is_space(character) || character.find_first_of("-({[<") == 0;
  };
  const auto raise_first = [](std::string_view word, Budget& budget) {
    const std::string_view first = first_characters(word, 1);
    return upper(first, budget) + lower(word.substr(first.size()), budget);
  };
  return change_words(text, is_gap, raise_first, budget);
}

}  // namespace flashmoon::text::jinja

#include "text/tokenizer/added_tokens.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <span>

#include "io/utf8.h"

namespace flashmoon::text {
namespace {

// This bounds the search at each byte of a text.
constexpr std::size_t kMaxContentBytes = 256;

bool matches(const Regex& regex, std::string_view character) {
  bool found = false;
  regex.for_each_match(character, [&](std::string_view) { found = true; });
  return found;
}

bool is_space(std::string_view character) {
  static const Regex space(R"(\p{White_Space})");
  return matches(space, character);
}

bool is_word(std::string_view character) {
  static const Regex word(R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])");
  return matches(word, character);
}

std::string_view trim_start(std::string_view text) {
  while (is_space(io::first_character(text))) text.remove_prefix(io::first_character(text).size());
  return text;
}

std::string_view trim_end(std::string_view text) {
  while (is_space(io::last_character(text))) text.remove_suffix(io::last_character(text).size());
  return text;
}

}  // namespace

std::vector<AddedToken> read_added_tokens(const Setting& list, const Vocabulary& vocabulary) {
  if (list.is_null()) return {};
  std::vector<AddedToken> tokens;
  std::set<std::string_view> seen;
  Token next_id = vocabulary.size();
  for (const Setting& item : list.items()) {
    const Setting content = item["content"];
    const std::string text(content.text());
    if (text.empty()) continue;
    if (text.size() > kMaxContentBytes) {
      content.refuse(concat("which has ", text.size(), " bytes; the limit is ", kMaxContentBytes));
    }
    if (!seen.insert(content.text()).second) content.refuse("which is listed twice");
    const std::optional<Token> known = vocabulary.find(text);
    if (!known && !vocabulary.token(next_id).empty()) {
      content.refuse(concat("which would take the id ", next_id, " from a token of model.vocab"));
    }
    tokens.push_back({.content = text,
                      .id = known ? *known : next_id++,
                      .special = item["special"].flag(),
                      .normalized = item["normalized"].flag(),
                      .single_word = item["single_word"].flag(),
                      .lstrip = item["lstrip"].flag(),
                      .rstrip = item["rstrip"].flag()});
  }
  return tokens;
}

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::ranges::sort(tokens_, {}, &AddedToken::content);
  const auto twin = std::ranges::adjacent_find(tokens_, {}, &AddedToken::content);
  if (twin != tokens_.end()) {
    fail("tokenizer.json: the added tokens ", twin[0].id, " and ", twin[1].id, " are equal in NFC");
  }
  for (const AddedToken& token : tokens_) {
    first_bytes_.set(static_cast<std::uint8_t>(token.content.front()));
  }
}

const AddedToken* AddedTokenFinder::longest_prefix(std::string_view text) const {
  if (!first_bytes_[static_cast<std::uint8_t>(text.front())]) return nullptr;
  const AddedToken* longest = nullptr;
  std::span<const AddedToken> longer = tokens_;  // Those that go on after the first `at` bytes.
  for (std::size_t at = 0; at < text.size() && !longer.empty(); ++at) {
    const auto byte = [&](std::string_view bytes) { return static_cast<std::uint8_t>(bytes[at]); };
    longer = std::ranges::equal_range(longer, byte(text), {},
                                      [&](const AddedToken& token) { return byte(token.content); });
    if (!longer.empty() && longer.front().content.size() == at + 1) {
      longest = &longer.front();
      longer = longer.subspan(1);
    }
  }
  return longest;
}

void AddedTokenFinder::split(std::string_view text, std::vector<Token>& ids,
                             const TextVisitor& visit) const {
  std::size_t done = 0;
  std::size_t spaces_end = 0;  // Of the last run that was swallowed, so that it is read only once.
  for (std::size_t at = 0; at < text.size();) {
    const AddedToken* token = longest_prefix(text.substr(at));
    if (token == nullptr) {
      ++at;
      continue;
    }
    std::size_t start = at;
    std::size_t end = at + token->content.size();
    at = end;  // As in the reference, swallowed spaces are still searched.
    if (token->single_word && (is_word(io::last_character(text.substr(0, start))) ||
                               is_word(io::first_character(text.substr(end))))) {
      continue;
    }
    if (token->lstrip) {
      start = done + trim_end(text.substr(done, std::max(start, done) - done)).size();
    }
    if (token->rstrip) {
      end = spaces_end = text.size() - trim_start(text.substr(std::max(end, spaces_end))).size();
    }
    if (done < start) visit(text.substr(done, start - done));
    if (start < end) ids.push_back(token->id);
    done = end;
  }
  if (done < text.size()) visit(text.substr(done));
}

}  // namespace flashmoon::text

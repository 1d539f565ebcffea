#include "text/tokenizer/added_tokens.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>

#include "io/utf8.h"
#include "text/mark.h"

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

/// It has no id yet.
AddedToken read_token(const Setting& item, bool special) {
  const Setting content = content_of(item);
  const std::string text(content.text());
  if (text.size() > kMaxContentBytes) {
    content.refuse(concat("which has ", text.size(), " bytes; the limit is ", kMaxContentBytes));
  }
  if (item.is_text()) return {text, 0, special, !special, false, false, false};
  special |= item["special"].flag();
  return {.content = text,
          .id = 0,
          .special = special,
          .normalized = item["normalized"].flag(!special),
          .single_word = item["single_word"].flag(),
          .lstrip = item["lstrip"].flag(),
          .rstrip = item["rstrip"].flag()};
}

/// Gives each text one id, and keeps the flags that it was last added with.
class AddedTokenList {
 public:
  explicit AddedTokenList(const Vocabulary& vocabulary)
      : vocabulary_(vocabulary), next_id_(vocabulary.size()) {}

  bool contains(const Setting& item) const { return tokens_.contains(content_of(item).text()); }

  void add(const Setting& item, bool special) {
    AddedToken token = read_token(item, special);
    if (token.content.empty()) return;
    token.id = id_for(content_of(item));
    tokens_.insert_or_assign(content_of(item).text(), std::move(token));
  }

  std::vector<AddedToken> tokens() const {
    std::vector<AddedToken> tokens;
    tokens.reserve(tokens_.size());
    for (const auto& [content, token] : tokens_) tokens.push_back(token);
    return tokens;
  }

 private:
  Token id_for(const Setting& content) {
    if (contains(content)) return tokens_.at(content.text()).id;
    if (const auto known = vocabulary_.find(content.text())) return *known;
    if (!vocabulary_.token(next_id_).empty()) {
      content.refuse(concat("which would take the id ", next_id_, " from a token of model.vocab"));
    }
    return next_id_++;
  }

  const Vocabulary& vocabulary_;
  Token next_id_;
  std::map<std::string_view, AddedToken> tokens_;
};

}  // namespace

std::vector<AddedToken> read_added_tokens(const Setting& list, const DeclaredTokens& declared,
                                          const Vocabulary& vocabulary) {
  AddedTokenList added(vocabulary);
  for (const Setting& item : list.is_null() ? std::vector<Setting>() : list.items()) {
    if (added.contains(item["content"])) item["content"].refuse("which is listed twice");
    added.add(item, false);
  }
  const auto is_special = [&](const Setting& item) {
    return declared.special.contains(content_of(item).text());
  };
  for (const Setting& item : declared.described) added.add(item, is_special(item));
  for (const Setting& item : declared.mentioned) {
    if (!added.contains(item)) added.add(item, is_special(item));
  }
  return added.tokens();
}

AddedTokenFinder::AddedTokenFinder(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::ranges::sort(tokens_, {}, &AddedToken::content);
  const auto twin = std::ranges::adjacent_find(tokens_, {}, &AddedToken::content);
  if (twin != tokens_.end()) {
    fail("tokenizer.json: the added tokens ", twin[0].id, " and ", twin[1].id,
         " are equal once normalized");
  }
  for (const AddedToken& token : tokens_) {
    first_bytes_.set(static_cast<std::uint8_t>(token.content.front()));
  }
}

AddedTokenFinder::Match AddedTokenFinder::longest_prefix(std::string_view text,
                                                         const ControlTokens& control) const {
  if (!first_bytes_[static_cast<std::uint8_t>(text.front())]) return {};
  Match longest;
  std::span<const AddedToken> longer = tokens_;  // Those that go on after `length` bytes.
  for (std::size_t at = 0, length = 0; at < text.size() && !longer.empty();) {
    longer = std::ranges::equal_range(
        longer, static_cast<std::uint8_t>(text[at++]), {},
        [&](const AddedToken& token) { return static_cast<std::uint8_t>(token.content[length]); });
    ++length;
    if (!longer.empty() && longer.front().content.size() == length) {
      const bool spans_mark = control && at > length;
      if (!spans_mark || !std::ranges::binary_search(*control, longer.front().id)) {
        longest = {&longer.front(), at};
      }
      longer = longer.subspan(1);
    }
    if (control && text.substr(at).starts_with(kMark)) at += kMark.size();
  }
  return longest;
}

void AddedTokenFinder::split(std::string_view text, const ControlTokens& control,
                             std::vector<Token>& ids, const TextVisitor& visit) const {
  std::size_t done = 0;
  std::size_t spaces_end = 0;  // Of the last run that was swallowed, so that it is read only once.
  for (std::size_t at = 0; at < text.size();) {
    const auto [token, bytes] = longest_prefix(text.substr(at), control);
    if (token == nullptr) {
      ++at;
      continue;
    }
    std::size_t start = at;
    std::size_t end = at + bytes;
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

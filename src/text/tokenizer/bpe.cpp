#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/message.h"
#include "io/diagnosis.h"
#include "io/utf8.h"

namespace flashmoon::text {
namespace {

// Merging takes up to 44 bytes of memory for each letter of a run.
constexpr std::size_t kMaxRunLetters = 16 << 20;

/// Refuses a model of another kind before its merges can fail to make sense.
Merges read_merges_of(const Setting& model, const Vocabulary& vocabulary,
                      const TokenizerFile& file) {
  // The oldest files give no type.
  if (!model["type"].is_null() && !model["type"].is("BPE")) model["type"].refuse();
  if (!model["dropout"].is_null() && !model["dropout"].is(0)) model["dropout"].refuse();
  for (const Setting& affix : {model["continuing_subword_prefix"], model["end_of_word_suffix"]}) {
    if (!affix.is_null() && !affix.is("")) affix.refuse();
  }
  if (!model["vocab"].is(io::Json::object())) model["vocab"].refuse("where an object is needed");
  if (!model["merges"].is(io::Json::array())) model["merges"].refuse("where a list is needed");
  return {vocabulary, file.merges, file.scores};
}

}  // namespace

Bpe::Bpe(const Setting& model, TokenizerFile& file, bool is_byte_level)
    : vocabulary_(std::move(file.vocabulary)),
      is_byte_level_(is_byte_level),
      ignore_merges_(model["ignore_merges"].flag()),
      fuse_unknown_(model["fuse_unk"].flag()),
      merges_(read_merges_of(model, vocabulary_, file)) {
  if (!model["unk_token"].is_null()) unknown_ = model["unk_token"].text();
  const bool falls_back = model["byte_fallback"].flag();
  for (int byte = 0; byte < 256; ++byte) {
    const std::string letter(1, static_cast<char>(byte));
    one_byte_letters_[byte] = vocabulary_.find(is_byte_level ? spell(letter) : letter);
    if (falls_back) fallback_bytes_[byte] = vocabulary_.find(byte_token(byte));
  }
}

Token Bpe::unknown() const {
  if (const std::optional<Token> id = vocabulary_.find(*unknown_)) return *id;
  fail("the text needs the tokenizer's unk_token, \"", io::excerpt(*unknown_),
       "\", which its vocabulary lacks");
}

/// A letter that has no token becomes its bytes' tokens, or else `unk_token`, or else nothing. As
/// in the reference, `unk_token` waits until after any such bytes.
void Bpe::for_each_letter(std::string_view word, const auto& visit) const {
  const auto fallback = [&](char byte) { return fallback_bytes_[static_cast<std::uint8_t>(byte)]; };
  bool owes_unknown = false;
  while (!word.empty()) {
    const std::string_view letter = is_byte_level_ ? word.substr(0, 1) : io::first_character(word);
    word.remove_prefix(letter.size());
    if (const auto id = letter.size() == 1 ? one_byte_letters_[static_cast<std::uint8_t>(letter[0])]
                                           : vocabulary_.find(letter)) {
      if (std::exchange(owes_unknown, false)) visit(unknown());
      visit(*id);
      continue;
    }
    const std::string bytes = is_byte_level_ ? spell(letter) : std::string(letter);
    if (std::ranges::all_of(bytes, [&](char byte) { return fallback(byte).has_value(); })) {
      for (const char byte : bytes) visit(*fallback(byte));
    } else if (unknown_ && std::exchange(owes_unknown, true) && !fuse_unknown_) {
      visit(unknown());
    }
  }
  if (owes_unknown) visit(unknown());
}

void Bpe::encode(std::string_view word, Scratch& scratch, std::vector<Token>& ids) const {
  if (ignore_merges_) {
    const auto whole = is_byte_level_ ? vocabulary_.find(spell(word)) : vocabulary_.find(word);
    if (whole) return ids.push_back(*whole);
  }
  auto& symbols = scratch.symbols;
  for_each_letter(word, [&](Token id) {
    if (!symbols.empty() && !merges_.may_join(symbols.back().id, id)) merge_run(scratch, ids);
    require(symbols.size() < kMaxRunLetters, "the text has a word of more than ", kMaxRunLetters,
            " letters");
    const auto at = static_cast<std::uint32_t>(symbols.size());
    symbols.push_back({id, at - 1, at + 1, {}});
  });
  merge_run(scratch, ids);
}

void Bpe::merge_run(Scratch& scratch, std::vector<Token>& ids) const {
  auto& symbols = scratch.symbols;
  auto& candidates = scratch.candidates;
  const auto end = static_cast<std::uint32_t>(symbols.size());
  const auto propose = [&](std::uint32_t at) {
    Scratch::Symbol& left = symbols[at];
    left.merge =
        left.next == end ? Merge() : merges_.find(left.id, symbols[left.next].id, scratch.text);
    if (left.merge.rank == Merge::kNever) return;
    candidates.push_back(std::uint64_t{left.merge.rank} << 32 | at);
    std::ranges::push_heap(candidates, std::greater());
  };
  for (std::uint32_t at = 0; at < end; ++at) propose(at);

  while (!candidates.empty()) {
    std::ranges::pop_heap(candidates, std::greater());
    const auto rank = static_cast<std::uint32_t>(candidates.back() >> 32);
    const auto at = static_cast<std::uint32_t>(candidates.back());
    candidates.pop_back();
    Scratch::Symbol& left = symbols[at];
    if (left.merge.rank != rank) continue;  // A better merge came first.
    Scratch::Symbol& right = symbols[left.next];
    left.id = left.merge.result;
    left.next = right.next;
    right.merge = {};
    if (left.next != end) symbols[left.next].previous = at;
    if (at > 0) propose(left.previous);
    propose(at);
  }
  for (std::uint32_t at = 0; at != end; at = symbols[at].next) ids.push_back(symbols[at].id);
  symbols.clear();
}

}  // namespace flashmoon::text

#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <functional>

#include "core/message.h"

namespace flashmoon::text {
namespace {

constexpr Token kNoToken = -1;
// Merging takes up to 36 bytes of memory for each byte of a word.
constexpr std::size_t kMaxWordBytes = 16 << 20;

std::uint64_t pack(std::uint32_t high, std::uint32_t low) {
  return std::uint64_t{high} << 32 | low;
}

void check_options(const Setting& model) {
  // The oldest files give no type.
  if (!model["type"].is_null() && !model["type"].is("BPE")) model["type"].refuse();
  if (!model["dropout"].is_null() && !model["dropout"].is(0)) model["dropout"].refuse();
  for (const Setting& affix : {model["continuing_subword_prefix"], model["end_of_word_suffix"]}) {
    if (!affix.is_null() && !affix.is("")) affix.refuse();
  }
  if (!model["vocab"].is(io::Json::object())) model["vocab"].refuse("where an object is needed");
  if (!model["merges"].is(io::Json::array())) model["merges"].refuse("where a list is needed");
}

}  // namespace

Bpe::Bpe(const Setting& model, Vocabulary vocabulary, const MergeList& merges)
    : vocabulary_(std::move(vocabulary)), ignore_merges_(model["ignore_merges"].flag()) {
  check_options(model);
  for (int byte = 0; byte < 256; ++byte) {
    byte_tokens_[byte] = vocabulary_.find(spell(std::string(1, static_cast<char>(byte))));
    if (byte_tokens_[byte]) continue;
    // Without these two options, the reference drops a byte that has no token.
    const std::string reason = concat("which is not supported while byte ", byte, " has no token");
    if (!model["unk_token"].is_null()) model["unk_token"].refuse(reason);
    if (model["byte_fallback"].flag()) model["byte_fallback"].refuse(reason);
  }

  merges_.reserve(merges.size());
  ranks_.reserve(merges.size());
  for (std::uint32_t rank = 0; rank < merges.size(); ++rank) {
    const auto id = [&](const std::string& token) {
      const std::optional<Token> found = vocabulary_.find(token);
      if (found) return *found;
      Setting(token, concat("a token of model.merges[", rank, ']'))
          .refuse("which model.vocab lacks");
    };
    const std::string left(merges.token(rank, 0));
    const std::string right(merges.token(rank, 1));
    merges_.push_back({id(left), id(right), id(left + right)});
    const std::uint64_t pair = pack(merges_.back().left, merges_.back().right);
    ranks_[pair] = rank;
    check_spread(ranks_, pair, "model.merges");
  }
}

void Bpe::encode(std::string_view word, Scratch& scratch, std::vector<Token>& ids) const {
  require(word.size() <= kMaxWordBytes, "the text has a word of ", word.size(),
          " bytes, and the limit is ", kMaxWordBytes);
  if (const auto whole = ignore_merges_ ? vocabulary_.find(spell(word)) : std::nullopt) {
    ids.push_back(*whole);
    return;
  }
  auto& symbols = scratch.symbols;
  const auto append = [&](Token id) {
    const auto index = static_cast<std::uint32_t>(symbols.size());
    symbols.push_back({id, index - 1, index + 1});
  };
  symbols.clear();
  symbols.reserve(word.size() + 1);
  for (const char byte : word) {
    if (const auto id = byte_tokens_[static_cast<std::uint8_t>(byte)]) append(*id);
  }
  append(kNoToken);
  apply_merges(scratch);
  for (std::uint32_t at = 0; symbols[at].id != kNoToken; at = symbols[at].next) {
    ids.push_back(symbols[at].id);
  }
}

void Bpe::apply_merges(Scratch& scratch) const {
  auto& symbols = scratch.symbols;
  auto& candidates = scratch.candidates;
  const auto propose = [&](std::uint32_t left) {
    const Token right = symbols[symbols[left].next].id;
    const auto rank = right == kNoToken ? ranks_.end() : ranks_.find(pack(symbols[left].id, right));
    if (rank == ranks_.end()) return;
    candidates.push_back(pack(rank->second, left));
    std::ranges::push_heap(candidates, std::greater());
  };
  for (std::uint32_t left = 0; left + 1 < symbols.size(); ++left) propose(left);

  while (!candidates.empty()) {
    std::ranges::pop_heap(candidates, std::greater());
    const Merge& merge = merges_[candidates.back() >> 32];
    const auto at = static_cast<std::uint32_t>(candidates.back());
    candidates.pop_back();
    Scratch::Symbol& left = symbols[at];
    Scratch::Symbol& right = symbols[left.next];
    if (left.id != merge.left || right.id != merge.right) continue;  // A better merge came first.
    left.id = merge.result;
    left.next = right.next;
    symbols[left.next].previous = at;
    right.id = kNoToken;
    if (at > 0) propose(left.previous);
    propose(at);
  }
}

}  // namespace flashmoon::text

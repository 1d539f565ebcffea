#include "grammar/grammar.h"

#include <utility>

#include "grammar/crate.h"

namespace flashmoon::grammar {

using crate::Operation;
using crate::Role;

Async<Vocabulary> Vocabulary::of(std::span<const std::string> spellings,
                                 std::span<const Token> control, std::span<const Token> end) {
  std::vector<Role> roles(spellings.size(), Role::text);
  for (const auto& [role, tokens] :
       {std::pair(Role::control, control), std::pair(Role::end, end)}) {
    for (const Token token : tokens) {
      // A tokenizer may know tokens that its model cannot write.
      if (token >= 0 && token < std::ssize(roles)) roles[token] = role;
    }
  }
  std::string records;
  for (std::size_t id = 0; id < spellings.size(); ++id) {
    const auto header = static_cast<std::uint32_t>(4 * spellings[id].size()) +
                        static_cast<std::uint32_t>(roles[id]);
    records.append(reinterpret_cast<const char*>(&header), sizeof header).append(spellings[id]);
  }
  co_await crate::load();
  co_return Vocabulary(crate::call(Operation::index, nullptr, std::as_bytes(std::span(records))));
}

Matcher::Matcher(const Vocabulary& vocabulary, std::string_view lark)
    : handle_(crate::call(Operation::compile, vocabulary.handle_, std::as_bytes(std::span(lark)))) {
}

Matcher::Matcher(const Matcher& other) : handle_(crate::call(Operation::copy, other.handle_)) {}

void Matcher::operator()(std::span<const Token> reply, std::span<std::uint32_t> mask) {
  std::vector<std::uint32_t> allowed;
  try {
    allowed = crate::words_of(crate::call(Operation::mask, handle_, std::as_bytes(reply)));
  } catch (const Error& error) {
    fail("the grammar cannot be followed after ", reply.size(), " tokens: ", error.what());
  }
  if (allowed.empty()) return;
  allowed.resize(mask.size());
  for (std::size_t word = 0; word < mask.size(); ++word) mask[word] &= allowed[word];
}

}  // namespace flashmoon::grammar

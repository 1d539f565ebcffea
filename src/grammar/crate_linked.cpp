#include <cstring>

#include "grammar/crate.h"

namespace flashmoon::grammar::crate {

extern "C" {
void* flashmoon_grammar_call(Operation operation, const void* subject, const std::byte* input,
                             std::size_t size);
bool flashmoon_grammar_is_failure(const void* object);
/// Of bytes, or of a failure's message.
const char* flashmoon_grammar_data(const void* object);
std::size_t flashmoon_grammar_size(const void* object);
void flashmoon_grammar_release(void* object);
}

namespace {

std::string_view bytes_of(const Object& object) {
  return {flashmoon_grammar_data(object.get()), flashmoon_grammar_size(object.get())};
}

}  // namespace

Async<> load() { co_return; }

Object call(Operation operation, const Object& subject, std::span<const std::byte> input) {
  Object result(flashmoon_grammar_call(operation, subject.get(), input.data(), input.size()),
                flashmoon_grammar_release);
  if (flashmoon_grammar_is_failure(result.get())) fail(bytes_of(result));
  return result;
}

std::vector<std::uint32_t> words_of(const Object& bytes) {
  const std::string_view view = bytes_of(bytes);
  std::vector<std::uint32_t> words(view.size() / sizeof(std::uint32_t));
  if (!words.empty()) std::memcpy(words.data(), view.data(), view.size());
  return words;
}

}  // namespace flashmoon::grammar::crate

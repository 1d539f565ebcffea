#include "text/tokenizer/detokenizer.h"

#include <vector>

#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/vocabulary.h"

namespace flashmoon::text {

Detokenizer::Detokenizer(const Setting& decoder) {
  if (decoder.is_null()) decoder.refuse("where an object is needed");
  const std::vector<Setting> steps = decoder.steps("decoders");
  auto next = steps.begin();
  const auto take = [&](const char* type) -> const Setting* {
    return next != steps.end() && (*next)["type"].is(type) ? &*next++ : nullptr;
  };

  is_byte_level_ = take("ByteLevel") != nullptr;
  if (!is_byte_level_) {
    if (const Setting* replace = take("Replace")) {
      in_first_token_ = in_later_tokens_ = Replacement::read(*replace);
    } else if (const Setting* metaspace = take("Metaspace")) {
      const Metaspace spaces(*metaspace);
      in_first_token_ = {spaces.mark, spaces.prefix == Prefix::never ? " " : ""};
      in_later_tokens_ = {spaces.mark, " "};
    }
    has_byte_tokens_ = take("ByteFallback") != nullptr;
    // Before Fuse, a Strip would apply to every token.
    if (const Setting* strip = take("Fuse") ? take("Strip") : nullptr) read_strip(*strip);
  }
  if (next == steps.end()) return;
  (*next)["type"].refuse(steps.size() > 1 ? "which is not supported at this place"
                                          : "which is not supported");
}

void Detokenizer::read_strip(const Setting& step) {
  if (!step["stop"].is(0)) step["stop"].refuse();
  if (step["start"].is(0)) return;
  if (!step["start"].is(1)) step["start"].refuse();
  if (step["content"].text().size() != 1) step["content"].refuse();
  stripped_ = step["content"].text();
}

std::string Detokenizer::bytes_of(std::string_view token, bool is_first) const {
  if (is_byte_level_) return unspell(token);
  const std::optional<Replacement>& replacement = is_first ? in_first_token_ : in_later_tokens_;
  std::string bytes = replacement ? replacement->apply(token) : std::string(token);
  if (const auto byte = has_byte_tokens_ ? byte_of(bytes) : std::nullopt) {
    bytes.assign(1, static_cast<char>(*byte));
  }
  if (is_first && bytes.starts_with(stripped_)) bytes.erase(0, stripped_.size());
  return bytes;
}

}  // namespace flashmoon::text

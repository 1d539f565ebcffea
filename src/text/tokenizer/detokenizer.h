// Turns each token back into bytes, as the `decoder` of a tokenizer.json says.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/setting.h"

namespace flashmoon::text {

/// ByteLevel, or else any of these in order: Replace or Metaspace, ByteFallback, Fuse, and a Strip
/// of the text's first character. So a token's bytes depend only on whether it is the first.
class Detokenizer {
 public:
  explicit Detokenizer(const Setting& decoder);

  /// They may end within a character.
  std::string bytes_of(std::string_view token, bool is_first) const;

 private:
  void read_strip(const Setting& step);

  bool is_byte_level_ = false;
  std::optional<Replacement> in_first_token_;
  std::optional<Replacement> in_later_tokens_;
  bool has_byte_tokens_ = false;
  std::string stripped_;  // One byte, or none.
};

}  // namespace flashmoon::text

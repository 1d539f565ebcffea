// A value in a tokenizer's file that knows where it is, so that errors can name it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/message.h"
#include "flashmoon/tokenizer.h"
#include "io/json.h"

namespace flashmoon::text {

/// Ids index tables, so they are bounded. The largest vocabularies in use have about 2^18.
inline constexpr Token kMaxTokens = 1 << 20;

inline constexpr std::size_t kMaxSteps = 16;

/// Owns nothing. Reading it as a type that it does not have is an Error.
class Setting {
 public:
  explicit Setting(const io::Json& value, std::string path = "",
                   const char* file = "tokenizer.json");

  /// Null if the key is absent.
  Setting operator[](std::string_view key) const;
  std::vector<Setting> items() const;
  /// The steps of a pipeline stage: none for null, those under `key` for a Sequence, or else
  /// itself. There are at most kMaxSteps.
  std::vector<Setting> steps(std::string_view key) const;

  bool is_null() const { return value_->is_null(); }
  bool is_text() const { return value_->is_string(); }
  bool is(const io::Json& value) const { return *value_ == value; }
  bool flag(bool if_null = false) const;
  std::string_view text() const;
  /// A string that a step seeks or inserts: of at least `least` bytes, and short.
  std::string snippet(std::size_t least = 1) const;
  Token token() const;

  /// Throws an Error that gives the path and the value, and then the reason.
  [[noreturn]] void refuse(std::string_view reason = "which is not supported") const;

 private:
  const io::Json* value_;
  std::string path_;
  const char* file_;
};

}  // namespace flashmoon::text

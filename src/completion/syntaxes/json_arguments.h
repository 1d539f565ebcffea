// Arguments that are JSON already, and pieces of JSON for those that are not.
#pragma once

#include "completion/tool_syntax.h"

namespace flashmoon::completion {

/// Passes on an object, as it is. Where none follows, the arguments are "{}".
class JsonArguments final : public ArgumentReader {
 public:
  static std::unique_ptr<ArgumentReader> of(const Tool& /*tool*/) {
    return std::make_unique<JsonArguments>();
  }

  bool step(std::string_view& text, bool is_last, std::string& json) override;
  bool has_ended() const override { return has_ended_; }

 private:
  std::int64_t depth_ = 0;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
  bool has_ended_ = false;
};

/// As a byte within a JSON string.
void append_escaped(std::string& json, char byte);
std::string json_string(std::string_view text);

/// The value that a text spells in JSON, or as Python's True, False or None. Discarded if none.
Json value_in(std::string_view text);

}  // namespace flashmoon::completion

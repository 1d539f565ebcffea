// The limit on a prompt's text.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/message.h"

namespace flashmoon::llm {

/// Real text has about four bytes to a token. More than this cannot be meant for the context, and
/// is refused without the seconds that tokenizing it would take.
constexpr std::int64_t max_prompt_bytes(std::int64_t context) {
  return std::max<std::int64_t>(16 * context, 1 << 20);
}

inline void check_prompt_bytes(std::string_view text, std::int64_t context) {
  require(std::ssize(text) <= max_prompt_bytes(context), "the prompt has ", text.size(),
          " bytes, but the limit for a context of ", context, " tokens is ",
          max_prompt_bytes(context));
}

}  // namespace flashmoon::llm

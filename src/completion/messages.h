// OpenAI's messages, checked and put in the shape that templates expect.
#pragma once

#include "completion/field.h"

namespace flashmoon::completion {

/// Each has a `role`, which is system, user, assistant or tool, and a string as its `content`. It
/// has `name`, `reasoning_content`, `tool_calls` and `tool_call_id` only if they say something. A
/// call's `arguments` are an object. The result can be read again.
Json read_messages(const Field& messages);

}  // namespace flashmoon::completion

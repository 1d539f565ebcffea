// The grammar of a whole reply: any thought, and then calls or JSON.
#pragma once

#include "completion/chat_format.h"

namespace flashmoon::completion {

/// In Lark, for grammar::Matcher. Nothing if the reply is free. `schema` is that of the content.
std::optional<std::string> reply_grammar(const llm::Blueprint& model, const ChatFormat& format,
                                         std::span<const Token> prompt, const ToolUse& tool_use,
                                         const std::optional<Json>& schema);

}  // namespace flashmoon::completion

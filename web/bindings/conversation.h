// Messages and replies, to and from JavaScript.
#pragma once

#include "argument.h"
#include "flashmoon/chat.h"

namespace flashmoon::web {

std::vector<ChatMessage> read_messages(const Argument& given);

js::Value to_js(std::span<const ChatMessage> messages);

}  // namespace flashmoon::web

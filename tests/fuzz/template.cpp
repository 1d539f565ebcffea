// The input is a template, and then the text of each message.
#include <array>
#include <vector>

#include "support.h"
#include "text/template/chat_template.h"

namespace flashmoon::fuzz {

void run(std::string_view input) {
  const std::string source(take_part(input));
  const bool valid_messages = is_utf8(input);
  constexpr std::array kRoles{"system", "user", "assistant", "user"};
  std::vector<ChatMessage> messages;
  while (messages.size() < kRoles.size() && (messages.empty() || !input.empty())) {
    messages.push_back({kRoles[messages.size()], std::string(take_part(input))});
  }
  accepted([&] {
    const text::ChatTemplate chat(R"({"bos_token": "<s>"})", source);
    const std::string prompt = chat.render(messages, {.thinking = chat.has_thinking_switch()});
    check(!valid_messages || is_utf8(prompt), "rendering split a character");
  });
}

}  // namespace flashmoon::fuzz

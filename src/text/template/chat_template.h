// Turns a conversation into a prompt, as transformers' apply_chat_template does.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "flashmoon/chat_message.h"
#include "text/template/value.h"

namespace flashmoon::text {

inline constexpr std::int64_t kMaxMessages = 1 << 14;

struct RenderOptions {
  bool add_generation_prompt = true;
  /// The template's `enable_thinking`, which stays undefined if this is unset.
  std::optional<bool> thinking{};
  /// What `strftime_now` writes, in local time. The present if unset.
  std::optional<std::chrono::system_clock::time_point> now{};
};

/// Immutable, and cheap to copy. Jinja that is not supported is an Error that names it and its
/// line: syntax on construction, and a filter, test or method when a rendering reaches it.
class ChatTemplate {
 public:
  /// Takes the contents of whichever of the two files exist. The template in the second wins.
  ChatTemplate(const std::optional<std::string>& tokenizer_config_json,
               const std::optional<std::string>& chat_template_jinja);

  std::string render(std::span<const ChatMessage> messages,
                     const RenderOptions& options = {}) const;

  /// `given` has `messages`, and any other variables. If it has `tools`, and the model has a
  /// template named "tool_use", that one is rendered.
  std::string render_with(const jinja::Variables& given, const RenderOptions& options = {}) const;

  /// With that of any "tool_use" template.
  const std::string& source() const;

  /// Whether the template reads `enable_thinking`.
  bool has_thinking_switch() const;

 private:
  struct Parsed;
  std::shared_ptr<const Parsed> parsed_;
};

}  // namespace flashmoon::text

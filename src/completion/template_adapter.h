// Renders conversations with one template, and makes up for what it cannot take.
#pragma once

#include "completion/conversation.h"
#include "completion/tool_syntax.h"
#include "text/template/chat_template.h"

namespace flashmoon::completion {

/// What a template does is found out by rendering small conversations, and never from a name.
class TemplateAdapter {
 public:
  explicit TemplateAdapter(text::ChatTemplate chat_template);

  /// The arguments are a Conversation's. A message that would be left out is a BadRequest.
  std::string render(const Json& messages, const Json& tools, const Json& variables) const;

  bool shows_tools() const { return shows_tools_; }
  /// Null if it is unknown.
  const ToolSyntax* syntax() const { return syntax_; }

 private:
  /// What the template writes of the messages that it is given.
  struct Habits {
    bool second_system_message = false;
    bool calls = false;
    bool several_calls = false;
    bool content_beside_calls = false;
  };

  std::string render_as_is(const Json& messages, const Json& tools, const Json& variables) const;
  /// Empty if the template refuses it.
  std::string probe(const Json& messages, const Json& tools) const;
  Habits habits_with(const Json& tools) const;
  Json adapted(Json messages, const Habits& habits) const;
  void check_nothing_is_lost(Json messages, const Json& tools, const Json& variables) const;
  const Habits& habits_for(const Json& tools) const { return habits_[tools.is_null() ? 0 : 1]; }

  text::ChatTemplate template_;
  /// Without tools and with them, for which a model may have two templates.
  Habits habits_[2];
  bool shows_tools_ = false;
  const ToolSyntax* syntax_ = nullptr;
};

}  // namespace flashmoon::completion

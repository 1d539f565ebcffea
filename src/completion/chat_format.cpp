#include "completion/chat_format.h"

#include "llm/prompt.h"
#include "llm/reply.h"
#include "llm/thought_markers.h"
#include "text/mark.h"
#include "text/tokenizer/access.h"

namespace flashmoon::completion {
namespace {

using detail::TokenizerAccess;

const text::ChatTemplate& template_of(const llm::Blueprint& model) {
  if (const auto* error = std::get_if<Error>(&model.chat_template)) throw *error;
  return std::get<text::ChatTemplate>(model.chat_template);
}

std::vector<std::string_view> markers_of(const Tokenizer& tokenizer, const ToolSyntax* syntax) {
  const llm::ThoughtMarkers& thought = llm::ThoughtMarkers::of(tokenizer);
  std::vector markers{thought.start, thought.end};
  if (syntax != nullptr)
    markers.insert(markers.end(), syntax->markers.begin(), syntax->markers.end());
  return markers;
}

/// No more than a template needs to write it all.
std::int64_t bytes_of_text(const Json& value) {
  if (value.is_string()) return std::ssize(value.get_ref<const std::string&>());
  if (!value.is_structured()) return 1;
  std::int64_t bytes = 1;
  for (auto item = value.begin(); item != value.end(); ++item) {
    bytes += (value.is_object() ? std::ssize(item.key()) : 0) + bytes_of_text(*item);
  }
  return bytes;
}

}  // namespace

ChatFormat::ChatFormat(const llm::Blueprint& model)
    : tokenizer_(model.tokenizer),
      template_(template_of(model)),
      control_(tokenizer_, markers_of(tokenizer_, template_.syntax()), template_of(model).source()),
      end_tokens_(llm::job_for(model, {}, {}, llm::ReplyKind::answer).end_tokens),
      can_think_(template_of(model).has_thinking_switch() ||
                 template_of(model).source().find(llm::ThoughtMarkers::of(tokenizer_).end) !=
                     std::string::npos) {
  const ToolSyntax* syntax = template_.syntax();
  if (syntax == nullptr) return;
  for (const std::string_view marker : syntax->markers) {
    if (const auto id = TokenizerAccess::find_added(tokenizer_, marker))
      call_markers_.push_back(*id);
  }
  if (const auto id = TokenizerAccess::find_added(tokenizer_, syntax->end_of_turn)) {
    end_tokens_.push_back(*id);
  }
}

std::vector<Token> ChatFormat::prompt(const Conversation& conversation,
                                      std::int64_t context) const {
  const auto& [messages, tools, variables, use] = conversation;
  const Field source(messages, "messages");
  check_prompt_size(
      source, bytes_of_text(messages) + bytes_of_text(tools) + bytes_of_text(variables), context);
  std::string text;
  try {
    text = template_.render(control_.marked(messages), control_.marked(tools),
                            control_.marked(variables));
  } catch (const BadRequest&) {
    throw;
  } catch (const Error& error) {
    source.refuse(text::without_marks(error.what()), "invalid_value");
  }
  check_prompt_size(source, std::ssize(text::without_marks(text)), context);
  return TokenizerAccess::encode_marked(tokenizer_, text, control_.ids());
}

const ToolSyntax& ChatFormat::tool_syntax() const {
  if (template_.syntax() != nullptr) return *template_.syntax();
  throw BadRequest(template_.shows_tools()
                       ? "tools: the model's way of writing calls is not supported; those of "
                         "Qwen, Hermes, Llama 3 and Gemma 4 are"
                       : "tools: the model's chat template has no place for tools",
                   "tools", "unsupported_parameter");
}

void check_prompt_size(const Field& source, std::int64_t bytes, std::int64_t context) {
  if (bytes <= llm::max_prompt_bytes(context)) return;
  source.refuse(
      concat("the prompt has ", bytes, " bytes, but the maximum context length is ", context,
             " tokens, for which the limit is ", llm::max_prompt_bytes(context), " bytes"),
      "context_length_exceeded");
}

}  // namespace flashmoon::completion

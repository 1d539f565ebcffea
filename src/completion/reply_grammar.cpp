// A syntax's own frame is enforced around the arguments, which are always JSON: that alone can be
// held to any schema, and every syntax's reader takes it.
#include "completion/reply_grammar.h"

#include <algorithm>

#include "completion/schema.h"
#include "llm/thought_markers.h"
#include "text/tokenizer/access.h"

namespace flashmoon::completion {
namespace {

std::string token_rule(Token token) { return concat("<[", token, "]>"); }

/// The start of some JSON, cut as a schema's grammar cuts it. The lexer never goes back, so one
/// long lexeme would shut out every JSON answer that starts like a call.
std::string json_lexemes(std::string_view json) {
  std::string rule;
  while (!json.empty()) {
    const std::size_t bytes = json[0] == '"' ? json.find('"', 1) + 1 : 1;
    rule += concat(text_of(json.substr(0, bytes)), json[0] == ' ' ? "? " : " ");
    json.remove_prefix(bytes);
  }
  return rule;
}

/// Writes the rules for one syntax's calls.
class CallRules {
 public:
  CallRules(const Tokenizer& tokenizer, const ToolSyntax& syntax)
      : tokenizer_(tokenizer), syntax_(syntax) {}

  /// `calls`, and `opened_calls` for those whose first opening has been written.
  std::string calls(const ToolUse& use, double& spent) const {
    std::string rules, choices;
    for (std::size_t index = 0; index < use.callable.size(); ++index) {
      const Tool& tool = use.callable[index];
      const std::string head = concat(syntax_.before_name, tool.name, syntax_.after_name);
      choices +=
          concat(index == 0 ? "" : " | ", syntax_.may_be_bare ? json_lexemes(head) : spelled(head),
                 " arguments_", index);
      rules += concat("arguments_", index, ": ", arguments_of(tool, spent), '\n');
    }
    const std::string opening = concat(spelled(syntax_.opening), syntax_.may_be_bare ? "?" : "");
    const std::string further = concat(" (", spelled(syntax_.separator), ' ', opening, " call)*");
    return concat("calls: ", opening, " opened_calls\n",                          //
                  "opened_calls: call", use.allows_several ? further : "", '\n',  //
                  "call: (", choices, ") ", spelled(syntax_.closing), '\n', rules);
  }

  /// `prose`, in which a reader finds no call, and `lead`, which is prose and then an opening.
  std::string prose() const {
    const std::string opening = text_of(syntax_.opening);
    const char* start = syntax_.may_be_bare ? R"(/[ \t-\r]*([^ \t-\r{](?s:.*))?/)" : "ANY";
    return concat("PROSE: ", start, " & ~(ANY ", opening, " ANY)\nprose: PROSE\n",
                  token_of(syntax_.opening) ? concat("lead: PROSE ", spelled(syntax_.opening))
                                            : concat("lead[lazy]: PROSE ", opening),
                  '\n');
  }

 private:
  static std::string arguments_of(const Tool& tool, double& spent) {
    try {
      return json_rule(tool.parameters, spent);
    } catch (const Error& error) {
      throw BadRequest(
          concat("tools: the parameters of ", tool.name, " cannot be enforced: ", error.what()),
          "tools", "invalid_json_schema");
    }
  }

  std::optional<Token> token_of(std::string_view marker) const {
    return detail::TokenizerAccess::find_added(tokenizer_, marker);
  }

  /// A text, of which only the end can be a marker.
  std::string spelled(std::string_view text) const {
    for (const std::string_view marker : syntax_.markers) {
      if (const auto token = token_of(marker); token && text.ends_with(marker)) {
        return spelled(text.substr(0, text.size() - marker.size())) + token_rule(*token);
      }
    }
    return text.empty() ? "" : text_of(text);
  }

  const Tokenizer& tokenizer_;
  const ToolSyntax& syntax_;
};

/// What comes before the answer. `gap` may follow a thought.
std::string thought_rule(const llm::Blueprint& model, const ChatFormat& format,
                         std::span<const Token> prompt, std::string_view gap) {
  const llm::ThoughtTracker thought(model.tokenizer, prompt);
  if (!thought.start || !thought.end) return "";
  std::string rest = concat("ANY ", token_rule(*thought.end), gap);
  if (thought.is_open) return rest;
  const auto ending = prompt.last(std::min<std::size_t>(prompt.size(), 3));
  if (!format.can_think() || std::ranges::count(ending, *thought.end) > 0) return "";
  return concat('(', token_rule(*thought.start), ' ', rest, ")?");
}

}  // namespace

std::optional<std::string> reply_grammar(const llm::Blueprint& model, const ChatFormat& format,
                                         std::span<const Token> prompt, const ToolUse& tool_use,
                                         const std::optional<Json>& schema) {
  const bool has_tools = !tool_use.callable.empty();
  const bool limits_calls = tool_use.is_required || !tool_use.allows_several ||
                            std::ranges::any_of(tool_use.callable, &Tool::is_strict);
  if (!schema && !(has_tools && limits_calls)) return std::nullopt;

  const bool has_json = schema && !tool_use.is_required;
  const bool has_prose = !schema && !tool_use.is_required;
  double spent = 0;
  std::string rules = has_json ? concat("json: ", json_rule(*schema, spent), '\n') : "";
  std::string answer = !has_tools ? "json" : has_json ? "json | calls" : "calls";
  if (has_tools) {
    const CallRules calls(model.tokenizer, format.tool_syntax());
    rules += calls.calls(tool_use, spent);
    if (has_prose) {
      rules += calls.prose();
      answer = format.tool_syntax().may_be_bare ? "prose | lead opened_calls | opened_calls"
                                                : "prose | lead opened_calls";
    }
  }
  const std::string thought = thought_rule(model, format, prompt, has_prose ? "" : " GAP?");
  return concat("start: ", thought, " (", answer, ")\n", "ANY: /(?s:.*)/\nGAP: /\\n\\n?/\n", rules);
}

}  // namespace flashmoon::completion

// Hermes, Qwen2.5, Qwen3 and SmolLM3:
//
//     <tool_call>
//     {"name": "weather", "arguments": {"city": "Oslo"}}
//     </tool_call>
#include "completion/syntaxes/json_arguments.h"

namespace flashmoon::completion {

const ToolSyntax& hermes_syntax() {
  static const ToolSyntax syntax{
      .signature = R"(<tool_call> {"name":)",
      .opening = "<tool_call>",
      .before_name = "\n{\"name\": \"",
      .after_name = R"(", "arguments": )",
      .closing = "}\n</tool_call>",
      .separator = "\n",
      .heads = {R"({ "name" : "@" , "arguments" : {)", R"({ "name" : "@" , "parameters" : {)",
                R"({ "name" : "@" })"},
      .tails = {" }", " </tool_call>"},
      .arguments_of = JsonArguments::of,
      .markers = {"<tool_call>", "</tool_call>"}};
  return syntax;
}

}  // namespace flashmoon::completion

// Llama 3.1 to 3.3, which may leave out the tag:
//
//     <|python_tag|>{"name": "weather", "parameters": {"city": "Oslo"}}
#include "completion/syntaxes/json_arguments.h"

namespace flashmoon::completion {

const ToolSyntax& llama_syntax() {
  static const ToolSyntax syntax{
      .signature = R"(<|end_header_id|> {"name": "@", "parameters":)",
      .opening = "<|python_tag|>",
      .before_name = R"({"name": ")",
      .after_name = R"(", "parameters": )",
      .closing = "}",
      .separator = "; ",
      .may_be_bare = true,
      .heads = {R"({ "name" : "@" , "parameters" : {)", R"({ "name" : "@" , "arguments" : {)",
                R"({ "type" : "function" , "name" : "@" , "parameters" : {)"},
      .tails = {" }", " ;"},
      .arguments_of = JsonArguments::of,
      .markers = {"<|python_tag|>"},
      .end_of_turn = "<|eom_id|>"};
  return syntax;
}

}  // namespace flashmoon::completion

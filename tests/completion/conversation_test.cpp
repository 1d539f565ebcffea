#include "completion/conversation.h"

#include "completion/messages.h"
#include "completion/requests.h"

namespace flashmoon::completion {
namespace {

using testing::StartsWith;

Conversation conversation_with(std::string_view fields) {
  Json request = json_of(R"({"messages": [{"role": "user", "content": "Hi"}], "tools": [
      {"type": "function", "function": {"name": "a"}},
      {"type": "function", "function": {"name": "b", "strict": true, "parameters": {}}}]})");
  request.update(json_of(fields));
  return read_conversation(Field(request));
}

TEST(Messages, TakeTheShapeThatTemplatesExpect) {
  const Json given = json_of(R"([
    {"role": "developer", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
    {"role": "user", "content": "<think>c</think>", "name": "Ann"},
    {"content": null, "refusal": null, "role": "assistant", "annotations": [], "audio": null,
     "function_call": null, "parsed": null, "reasoning": "d", "tool_calls": [
      {"id": "1", "index": 0, "type": "function",
       "function": {"arguments": "{\"z\": 1, \"a\": []}", "name": "f", "parsed_arguments": null}},
      {"id": "2", "function": {"name": "g", "arguments": ""}}]},
    {"role": "tool", "tool_call_id": "1", "content": null},
    {"role": "assistant", "content": "\n<think>\ne\n</think>\n\nf</think>", "tool_calls": []},
    {"role": "assistant", "refusal": "No"}])");
  const Json expected = json_of(R"([
    {"role": "system", "content": "a\nb"},
    {"role": "user", "content": "<think>c</think>", "name": "Ann"},
    {"role": "assistant", "content": "", "reasoning_content": "d", "tool_calls": [
      {"id": "1", "type": "function", "function": {"name": "f", "arguments": {"z": 1, "a": []}}},
      {"id": "2", "type": "function", "function": {"name": "g", "arguments": {}}}]},
    {"role": "tool", "content": "", "tool_call_id": "1"},
    {"role": "assistant", "content": "f</think>", "reasoning_content": "e"},
    {"role": "assistant", "content": "No"}])");
  EXPECT_EQ(text_of(read_messages(Field(given))), text_of(expected));
  EXPECT_EQ(text_of(read_messages(Field(expected))), text_of(expected));
}

TEST(Messages, AreRefusedByPath) {
  const std::pair<const char*, const char*> cases[] = {
      {"null", "|missing_required_parameter"},
      {R"({"role": "robot", "content": ""})", ".role|invalid_value"},
      {R"({"role": "function", "content": ""})", ".role|unsupported_parameter"},
      {R"({"role": "user"})", ".content|missing_required_parameter"},
      {R"({"role": "user", "content": ["a"]})", ".content[0]|invalid_value"},
      {R"({"role": "user", "content": [{"type": "image_url"}]})",
       ".content[0]|unsupported_parameter|messages[0].content[0]: an image is not supported"},
      {R"({"role": "user", "content": [{"type": "input_audio"}]})", ".content[0]|unsupported"},
      {R"({"role": "user", "content": [{"type": "file"}]})", ".content[0]|unsupported"},
      {R"({"role": "user", "content": [{"type": "video"}]})", ".content[0].type|invalid_value"},
      {R"({"role": "user", "content": "", "tool_calls": [{}]})", ".tool_calls|unsupported"},
      {R"({"role": "tool", "content": ""})", ".tool_call_id|missing"},
      {R"({"role": "assistant", "audio": {"id": "1"}})", ".audio|unsupported"},
      {R"({"role": "assistant", "prefix": true})", ".prefix|unsupported"},
      {R"({"role": "assistant", "tool_calls": [{"type": "custom"}]})",
       ".tool_calls[0]|unsupported"},
      {R"({"role": "assistant", "tool_calls": [{"id": "", "function": {"name": "a", "arguments": "{"}}]})",
       ".tool_calls[0].function.arguments|invalid_value"},
      {R"({"role": "assistant", "tool_calls": [{"id": "", "function": {"name": "a", "arguments": "1"}}]})",
       ".tool_calls[0].function.arguments|invalid_value"},
      {R"({"role": "assistant", "tool_calls": [{"id": "", "function": {"name": "a"}}]})",
       ".tool_calls|invalid_value"},
  };
  for (const auto& [message, refusal] : cases) {
    const std::string fields = concat(R"({"messages": [)", message, "]}");
    EXPECT_THAT(refusal_of([&] { conversation_with(fields); }),
                StartsWith(concat("messages[0]", refusal)));
  }
}

TEST(Conversations, AreRefusedByPath) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"messages": null})", "messages|missing"},
      {R"({"messages": []})", "messages|invalid_value"},
      {R"({"tools": [{"type": "custom"}]})", "tools[0]|unsupported"},
      {R"({"tools": [{"type": "function", "function": {"name": "a b"}}]})",
       "tools[0].function.name|"},
      {R"({"tools": [{"type": "function", "function": {"name": "a", "parameters": {"type": "array"}}}]})",
       "tools[0].function.parameters.type|"},
      {R"({"tools": [{"type": "function", "function": {"name": "a"}},
                     {"type": "function", "function": {"name": "a"}}]})",
       "tools[1].function.name|"},
      {R"({"tool_choice": "any"})", "tool_choice|invalid_value"},
      {R"({"tool_choice": "required", "tools": []})", "tool_choice|invalid_value"},
      {R"({"tool_choice": {"type": "allowed_tools"}})", "tool_choice.type|unsupported"},
      {R"({"tool_choice": {"type": "function", "function": {"name": "c"}}})",
       "tool_choice.function.name|"},
      {R"({"chat_template_kwargs": {"messages": []}})", "chat_template_kwargs.messages|"},
      {R"({"chat_template_kwargs": {"tools": null}})", "chat_template_kwargs.tools|"},
      {R"({"chat_template_kwargs": {"enable_thinking": "false"}})",
       "chat_template_kwargs.enable_thinking|"},
      {R"({"reasoning_effort": "some"})", "reasoning_effort|"},
      {R"({"continue_final_message": true})", "continue_final_message|unsupported"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT(refusal_of([&] { conversation_with(each.first); }), StartsWith(each.second));
  }
}

TEST(Conversations, SayWhatMayBeCalled) {
  const auto summary = [](std::string_view fields) {
    const Conversation read = conversation_with(fields);
    std::string text = concat(read.tools.size(), " shown:");
    for (const Tool& tool : read.tool_use.callable)
      text += concat(' ', tool.name, tool.is_strict ? "!" : "");
    return concat(text, read.tool_use.is_required ? " required" : "",
                  read.tool_use.allows_several ? "" : " once");
  };
  EXPECT_EQ(summary("{}"), "2 shown: a b!");
  EXPECT_EQ(summary(R"({"tool_choice": "none"})"), "0 shown:");
  EXPECT_EQ(summary(R"({"tools": [], "tool_choice": "auto"})"), "0 shown:");
  EXPECT_EQ(summary(R"({"tool_choice": "required"})"), "2 shown: a b! required");
  EXPECT_EQ(summary(R"({"parallel_tool_calls": false})"), "2 shown: a b! once");
  EXPECT_EQ(summary(R"({"tool_choice": {"type": "function", "function": {"name": "b"}}})"),
            "2 shown: b! required once");
}

TEST(Conversations, EffortSwitchesThinkingUnlessThatIsSet) {
  const auto variables = [](const char* fields) {
    return text_of(conversation_with(fields).variables);
  };
  EXPECT_EQ(variables("{}"), "{}");
  EXPECT_EQ(variables(R"({"reasoning_effort": "none"})"),
            R"({"enable_thinking":false,"reasoning_effort":"none"})");
  EXPECT_EQ(variables(R"({"reasoning_effort": "low"})"),
            R"({"enable_thinking":true,"reasoning_effort":"low"})");
  EXPECT_EQ(
      variables(
          R"({"reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": false}})"),
      R"({"enable_thinking":false,"reasoning_effort":"low"})");
}

}  // namespace
}  // namespace flashmoon::completion

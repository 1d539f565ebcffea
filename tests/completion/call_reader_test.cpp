#include "completion/requests.h"
#include "completion/tool_syntax.h"

namespace flashmoon::completion {
namespace {

/// Content as it is, and each call as «NAME»ARGUMENTS, which a ¶ parts from content after it.
class Transcriber final : public AnswerListener {
 public:
  explicit Transcriber(const ToolSyntax& syntax) : reader(syntax.reader(tools(), *this)) {}

  std::string text;
  std::unique_ptr<CallReader> reader;

 private:
  static std::span<const Tool> tools() {
    static const Tool known[] = {{"f", json_of(R"({"properties": {
        "s": {"type": "string"}, "n": {"type": "integer"}, "b": {"type": "boolean"},
        "maybe": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "list": {"type": "array"},
        "code": {"$ref": "#/$defs/Code"}, "loop": {"$ref": "#/properties/loop"}},
        "$defs": {"Code": {"enum": ["1", "2"]}}})")},
                                 {"f.g", Json::object()}};
    return known;
  }

  void on_content(std::string_view piece) override {
    text += concat(std::exchange(is_in_call_, false) ? "¶" : "", piece);
  }
  void on_call(std::string_view name) override {
    text += concat("«", name, "»");
    is_in_call_ = true;
  }
  void on_arguments(std::string_view json) override {
    EXPECT_TRUE(is_in_call_);
    text += json;
  }

  bool is_in_call_ = false;
};

std::string read_in_pieces(const ToolSyntax& syntax, std::string_view answer, std::size_t first,
                           std::size_t each) {
  Transcriber transcriber(syntax);
  transcriber.reader->push(answer.substr(0, first));
  for (std::size_t at = first; at < answer.size(); at += each) {
    transcriber.reader->push(answer.substr(at, each));
  }
  transcriber.reader->finish();
  return transcriber.text;
}

/// Cut in two at every place, and into single bytes.
void expect_read(const ToolSyntax& syntax, std::string_view answer, std::string_view expected) {
  EXPECT_EQ(read_in_pieces(syntax, answer, 0, 1), expected);
  for (std::size_t cut = 0; cut <= answer.size(); ++cut) {
    ASSERT_EQ(read_in_pieces(syntax, answer, cut, answer.size()), expected) << "cut at " << cut;
  }
}

void expect_content(const ToolSyntax& syntax, std::string_view answer) {
  expect_read(syntax, answer, answer);
}

std::string read_so_far(const ToolSyntax& syntax, std::string_view start) {
  Transcriber transcriber(syntax);
  transcriber.reader->push(start);
  return transcriber.text;
}

TEST(CallReaders, Hermes) {
  const ToolSyntax& syntax = hermes_syntax();
  expect_read(syntax,
              "Wait é.\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"s\": {}}}\n</tool_call>\n"
              R"(<tool_call>{"name":"f.g"}</tool_call> Done. )",
              R"(Wait é.«f»{"s": {}}«f.g»{}¶Done. )");
  expect_read(syntax,
              R"(<tool_call>{"name":"f","arguments":{"s":"}\"</tool_call>\\"}}</tool_call>)",
              R"(«f»{"s":"}\"</tool_call>\\"})");
  expect_read(syntax, "<tool_call>{\"name\":\"f\",\"arguments\":{\"s\":\"a\nb\"}</tool_call>\n",
              R"(«f»{"s":"a\nb"})");
  expect_read(syntax, R"(<tool_call>{"name":"f","arguments":{"s":"cut)", R"(«f»{"s":"cut)");
  expect_content(syntax, " a < b <tool <tool_call> is a tag\n");
  expect_content(syntax, R"(<tool_call>{"name": "unknown", "arguments": {}}</tool_call>)");
  expect_content(syntax, R"(<tool_call>{"name": "f", "arguments": "{}"}</tool_call>)");
  expect_content(syntax, R"({"name": "f", "arguments": {}} <tool_call>{"name": "f)");
  expect_content(syntax, std::string(300, ' ') + "<tool_call>" + std::string(300, '\n'));
}

TEST(CallReaders, Llama) {
  const ToolSyntax& syntax = llama_syntax();
  expect_read(syntax, R"({"name": "f", "parameters": {"n": 1}})", R"(«f»{"n": 1})");
  expect_read(syntax,
              R"(So <|python_tag|>{"type": "function", "name": "f", "parameters": {}}; )"
              R"({"name": "f.g", "parameters": {"s": "};"}})",
              R"(So«f»{}«f.g»{"s": "};"})");
  expect_content(syntax, R"({"name": "Ann", "parameters": {}})");
  expect_content(syntax, R"(Write {"name": "f", "parameters": {}})");
  expect_content(syntax, "<|python_tag|>print(1)");
}

TEST(CallReaders, QwenXml) {
  const ToolSyntax& syntax = qwen_xml_syntax();
  const auto expect_value = [&](const char* key, const char* value, const char* json) {
    expect_read(syntax,
                concat("<tool_call>\n<function=f>\n<parameter=", key, ">\n", value,
                       "\n</parameter>\n</function>\n</tool_call>"),
                concat("«f»{\"", key, "\": ", json, "}"));
  };
  expect_value("s", "12", R"("12")");
  expect_value("s", "", R"("")");
  expect_value("s", "\n \"é\\\n</parameter>\n</tool> </tool_call>\n",
               R"("\n \"é\\\n</parameter>\n</tool> </tool_call>\n")");
  expect_value("n", "-12", "-12");
  expect_value("n", "many", R"("many")");
  expect_value("b", "True", "true");
  expect_value("list", R"(["a", {"b": null}])", R"(["a", {"b": null}])");
  expect_value("maybe", "None", "null");
  expect_value("maybe", "12", R"("12")");
  expect_value("code", "1", R"("1")");
  expect_value("loop", "1", "1");
  expect_value("not listed", "[1]", "[1]");
  expect_read(syntax,
              "Hm.\n\n<tool_call><function=f><parameter=n>1</parameter><parameter=s>2</parameter>"
              "</function></tool_call>\n<tool_call>\n<function=f.g>\n</function>\n</tool_call>\n"
              "<tool_call>\n<function=f>\n{\"s\": \"</function>\"}\n</function>\n</tool_call>",
              R"(Hm.«f»{"n": 1, "s": "2"}«f.g»{}«f»{"s": "</function>"})");
  expect_read(syntax, "<tool_call><function=f><parameter=list>[1", R"(«f»{"list": [1)");
  expect_content(syntax, "<tool_call>\n<function=other>\n</function>\n</tool_call>");
}

TEST(CallReaders, Gemma) {
  const ToolSyntax& syntax = gemma_syntax();
  expect_read(
      syntax,
      R"(<|tool_call>call:f{s:<|"|>"a\, <tool_call|>}<|"|>,n:-1.5e3,a b:[true,None,{<|"|>k<|"|>: x:y}]})"
      "<tool_call|><|tool_call>call:f.g{}<tool_call|>Done",
      R"(«f»{"s":"\"a\\, <tool_call|>}","n":-1.5e3,"a b":[true,null,{"k":"x:y"}]}«f.g»{}¶Done)");
  expect_read(syntax,
              R"(<|tool_call>call:f{"s": "\"}<tool_call|>\\", "list": [1, "a"]}<tool_call|>)",
              R"(«f»{"s":"\"}<tool_call|>\\","list":[1,"a"]})");
  expect_read(syntax, "<|tool_call>call:f{list:[1<tool_call|>", R"(«f»{"list":[1]})");
  expect_read(syntax, "<|tool_call>call:f{n:12", R"(«f»{"n":12)");
  expect_content(syntax, "<|tool_call>call:other{}<tool_call|>");
}

TEST(CallReaders, HoldBackOnlyWhatIsUndecided) {
  EXPECT_EQ(read_so_far(hermes_syntax(), "a < b <tool"), "a < b");
  EXPECT_EQ(read_so_far(hermes_syntax(), R"(<tool_call>{"name":"f","arguments":{"s)"), R"(«f»{"s)");
  EXPECT_EQ(read_so_far(llama_syntax(), R"({"nap)"), R"({"nap)");
  EXPECT_EQ(read_so_far(qwen_xml_syntax(), "<tool_call><function=f><parameter=s>\nab\n</p"),
            R"(«f»{"s": "ab)");
  EXPECT_EQ(read_so_far(gemma_syntax(), R"(<|tool_call>call:f{s:<|"|>ab<|)"), R"(«f»{"s":"ab)");
}

TEST(CallReaders, ReadJumblesAlikeHoweverTheyAreCut) {
  const std::string_view words[] = {R"(<tool_call>{"name":"f","arguments":{)",
                                    R"({"name":"f","parameters":{)",
                                    "<tool_call><function=f>",
                                    "<|tool_call>call:f{",
                                    "<parameter=s>",
                                    "<parameter=n>",
                                    "</parameter>",
                                    "</function>",
                                    "</tool_call>",
                                    "<tool_call|>",
                                    "<|python_tag|>",
                                    R"(<|"|>)",
                                    "{",
                                    "}",
                                    "[",
                                    "]",
                                    "\"",
                                    "\\",
                                    ",",
                                    ":",
                                    ";",
                                    "<",
                                    "\n",
                                    " ",
                                    "1",
                                    "a"};
  std::mt19937 dice(1);
  for (int round = 0; round < 500; ++round) {
    std::string answer;
    for (int word = 0; word < 20; ++word) answer += words[dice() % std::size(words)];
    for (const auto syntax : {gemma_syntax, hermes_syntax, llama_syntax, qwen_xml_syntax}) {
      ASSERT_EQ(read_in_pieces(syntax(), answer, 0, 1 + round % 3),
                read_in_pieces(syntax(), answer, answer.size(), 1))
          << answer;
    }
  }
}

}  // namespace
}  // namespace flashmoon::completion

// Real templates and tokenizers. tools/make_chat_golden.py records what transformers makes of them.
#include "completion/chat_format.h"
#include "completion/requests.h"
#include "llm/tokenizer_files.h"
#include "text/tokenizer/access.h"

namespace flashmoon::completion {
namespace {

using detail::TokenizerAccess;
using testing::HasSubstr;
using testing::StartsWith;

/// A tokenizer and a template are all that a format needs of a model.
class Prompter {
 public:
  Prompter(const Tokenizer& tokenizer, const text::ChatTemplate& chat_template)
      : tokenizer_(tokenizer), format_(llm::Blueprint{{}, {}, tokenizer, chat_template, {}, {}}) {}

  const ChatFormat& format() const { return format_; }
  std::vector<Token> ids(const Json& request) const {
    return format_.prompt(read_conversation(Field(request)), 4096);
  }
  std::string text(std::string_view request) const {
    return tokenizer_.decode(ids(json_of(request)), false);
  }
  std::vector<Token> control_ids(const Json& request) const {
    std::vector<Token> kept = ids(request);
    std::erase_if(
        kept, [&](Token id) { return !std::ranges::binary_search(format_.control_tokens(), id); });
    return kept;
  }

 private:
  Tokenizer tokenizer_;
  ChatFormat format_;
};

Tokenizer tiny_tokenizer() {
  return Tokenizer(file_text("tests/model/golden/tools/tokenizer.json"));
}

Prompter tiny_prompter(const std::string& source) {
  return {tiny_tokenizer(), {std::nullopt, source}};
}

const Tokenizer& real_tokenizer(const std::string& name) {
  static std::map<std::string, Tokenizer> loaded;
  if (!loaded.contains(name))
    loaded.emplace(
        name,
        llm::read_tokenizer(
            llm::sources_of((name.ends_with(".gguf") ? gguf_files : folder_files)(real_file(name))))
            .get());
  return loaded.at(name);
}

std::uint32_t checksum_of(std::span<const Token> ids) {
  std::uint32_t sum = ~0U;
  for (const Token id : ids) {
    for (const char byte : concat(id, ' ')) {
      sum ^= static_cast<std::uint8_t>(byte);
      for (int bit = 0; bit < 8; ++bit) sum = sum >> 1 ^ (sum & 1) * 0xEDB88320;
    }
  }
  return ~sum;
}

/// The text is in every string that a request can have. SmolLM3's template joins the system's.
Json request_full_of(const std::string& text) {
  Json request = json_of(R"({"messages": [
      {"role": "system"}, {"role": "user", "content": [{"type": "text"}, {"type": "text"}]},
      {"role": "assistant", "tool_calls": [{"id": "1", "function": {}}]},
      {"role": "tool", "tool_call_id": "1"}],
      "tools": [{"type": "function", "function": {"name": "f"}}]})");
  Json& messages = request["messages"];
  messages[0]["content"] = concat(text[0], "/think", text.substr(1));
  messages[1]["content"][0]["text"] = text.substr(0, 1);
  messages[1]["content"][1]["text"] = text.substr(1);
  messages[2]["content"] = messages[2]["reasoning_content"] = messages[3]["content"] = text;
  messages[2]["tool_calls"][0]["function"]["name"] = text;
  messages[2]["tool_calls"][0]["function"]["arguments"][text] = text;
  request["tools"][0]["function"]["description"] = text;
  request["tools"][0]["function"]["parameters"]["properties"][text]["type"] = "string";
  request["chat_template_kwargs"]["date_string"] = text;
  return request;
}

void expect_text_stays_text(const Tokenizer& tokenizer, const Prompter& prompter) {
  const std::vector<Token> usual = prompter.control_ids(request_full_of("plain"));
  ASSERT_FALSE(usual.empty());
  std::string text;
  for (const Token id : prompter.format().control_tokens())
    text += tokenizer.decode({&id, 1}, false);
  text =
      concat(tokenizer.decode(std::span(usual).first(1), false), "\uFDD0", text, "<\uFDD0\uFDD0<");
  const Json request = request_full_of(text);
  EXPECT_EQ(prompter.control_ids(request), usual);
  EXPECT_THAT(tokenizer.decode(prompter.ids(request), false), HasSubstr(text));
}

class RealPrompts : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, RealPrompts, testing::Values("qwen3", "llama3", "gemma3"));

TEST_P(RealPrompts, HaveTheIdsOfTransformersAndNoControlTokenOfTheRequests) {
  REQUIRE_REAL_FILE(GetParam());
  const Json golden = json_of(file_text("tests/completion/prompts.json"));
  const Tokenizer& tokenizer = real_tokenizer(GetParam());
  const std::string config = file_text(real_file(GetParam()) / "tokenizer_config.json");
  ASSERT_FALSE(golden["checksums"][GetParam()].empty());
  for (const auto& each : golden["checksums"][GetParam()].items()) {
    SCOPED_TRACE(each.key());
    REQUIRE_REAL_FILE(each.key());
    std::string source = file_text(real_file(each.key()));
    constexpr std::string_view kToday = R"(strftime_now("%d %B %Y"))";
    if (const auto at = source.find(kToday); at != std::string::npos)
      source.replace(at, kToday.size(), "date_string");
    const Prompter prompter(tokenizer, {config, source});
    for (std::size_t index = 0; index < golden["requests"].size(); ++index) {
      const std::vector<Token> ids = prompter.ids(golden["requests"][index]);
      EXPECT_EQ(checksum_of(ids), each.value()[index].get<std::uint32_t>())
          << tokenizer.decode(ids, false);
    }
    expect_text_stays_text(tokenizer, prompter);
  }
}

TEST(Prompts, KeepTextFromGemma4sMarkers) {
  REQUIRE_REAL_FILE("llama.cpp");
  const Tokenizer& tokenizer = real_tokenizer("llama.cpp/ggml-vocab-gemma-4.gguf");
  const Prompter prompter(tokenizer, {std::nullopt, real_template("google-gemma-4-31B-it")});
  for (const char* marker :
       {"<|\"|>", "<|tool_call>", "<tool_response|>", "<channel|>", "<turn|>"}) {
    EXPECT_THAT(prompter.format().control_tokens(), testing::Contains(*tokenizer.find(marker)));
  }
  EXPECT_THAT(prompter.format().end_tokens(),
              testing::Contains(*tokenizer.find("<|tool_response>")));
  expect_text_stays_text(tokenizer, prompter);
}

TEST(Prompts, KeepTextFromTokensThatAreNormalizedOrMerged) {
  const Tokenizer tiny = tiny_tokenizer();
  expect_text_stays_text(tiny,
                         tiny_prompter(file_text("tests/model/golden/tools/chat_template.jinja")));

  const Tokenizer merging(R"({"added_tokens": [{"id": 4, "content": "<s>", "special": true}],
      "decoder": {"type": "Fuse"}, "model": {"type": "BPE", "merges": ["< s", "<s >"],
      "vocab": {"<": 0, "s": 1, ">": 2, "<s": 3, "<s>": 4}}})");
  const Prompter prompter(merging, {std::nullopt, "<s>{{ messages[0].content }}"});
  EXPECT_THAT(prompter.ids(json_of(R"({"messages": [{"role": "user", "content": "<s<s>"}]})")),
              testing::ElementsAre(4, 3, 0, 1, 2));
}

TEST(Prompts, ShowNoMarks) {
  constexpr const char* kRequest = R"({"messages": [{"role": "user", "content": "<é"}]})";
  EXPECT_EQ(tiny_prompter("{{ messages[0].content|tojson(ensure_ascii=true) }}").text(kRequest),
            R"("<\u00e9")");
  EXPECT_THAT(refusal_of([&] {
                tiny_prompter("{{ raise_exception(messages[0].content) }}").text(kRequest);
              }),
              testing::EndsWith("<é"));
}

TEST(Templates, TellTheirSyntax) {
  REQUIRE_REAL_FILE("llama.cpp");
  const std::pair<const char*, const ToolSyntax*> known[] = {
      {"Qwen-Qwen3-0.6B", &hermes_syntax()},
      {"NousResearch-Hermes-3-Llama-3.1-8B-tool_use", &hermes_syntax()},
      {"Qwen3.5-4B", &qwen_xml_syntax()},
      {"meta-llama-Llama-3.2-3B-Instruct", &llama_syntax()},
      {"google-gemma-4-31B-it", &gemma_syntax()}};
  for (const auto& [name, syntax] : known) {
    EXPECT_EQ(&tiny_prompter(real_template(name)).format().tool_syntax(), syntax) << name;
  }
  const auto refusal = [](const char* name) {
    return refusal_of([&] { tiny_prompter(real_template(name)).format().tool_syntax(); });
  };
  EXPECT_THAT(refusal("microsoft-Phi-3.5-mini-instruct"), HasSubstr("has no place for tools"));
  EXPECT_THAT(refusal("GLM-4.6"), HasSubstr("way of writing calls is not supported"));
}

TEST(Templates, LoseNoMessage) {
  REQUIRE_REAL_FILE("llama.cpp");
  constexpr const char* kCalls = R"({"messages": [{"role": "user", "content": "Hi"},
      {"role": "assistant", "content": "Wait", "tool_calls": [
        {"id": "1", "function": {"name": "f"}}, {"id": "2", "function": {"name": "g"}}]},
      {"role": "tool", "tool_call_id": "2", "content": "G"},
      {"role": "tool", "tool_call_id": "1", "content": "F"}]})";
  const auto turn = [](const char* role, const char* text) {
    return concat("<|start_header_id|>", role, "<|end_header_id|>\n\n", text, "<|eot_id|>");
  };
  EXPECT_THAT(
      tiny_prompter(real_template("meta-llama-Llama-3.2-3B-Instruct")).text(kCalls),
      HasSubstr(turn("assistant", "Wait") +
                turn("assistant", R"({"name": "f", "parameters": {}})") + turn("ipython", "\"F\"") +
                turn("assistant", R"({"name": "g", "parameters": {}})") +
                turn("ipython", "\"G\"")));

  const Prompter phi = tiny_prompter(real_template("microsoft-Phi-3.5-mini-instruct"));
  EXPECT_THAT(refusal_of([&] { phi.text(kCalls); }), StartsWith("messages[1]|unsupported_value"));

  const Prompter smol = tiny_prompter(real_template("HuggingFaceTB-SmolLM3-3B"));
  EXPECT_THAT(smol.text(R"({"messages": [{"role": "system", "content": "A"},
      {"role": "developer", "content": "B"}, {"role": "user", "content": "C"}]})"),
              HasSubstr("A\n\nB\n"));
  EXPECT_THAT(
      refusal_of([&] {
        smol.text(
            R"({"messages": [{"role": "user", "content": "A"}, {"role": "system", "content": "B"}]})");
      }),
      StartsWith("messages[1]|unsupported_value"));
}

TEST(Templates, NamedForToolsServeOnlyThose) {
  const Prompter prompter(tiny_tokenizer(), {R"({"chat_template": [
      {"name": "default", "template": "a {{ messages[0].content }}"},
      {"name": "tool_use", "template": "{{ tools[0].function.name }} {{ messages[0].content }}"}]})",
                                             std::nullopt});
  EXPECT_EQ(prompter.text(R"({"messages": [{"role": "user", "content": "Hi"}]})"), "a Hi");
  EXPECT_EQ(prompter.text(R"({"messages": [{"role": "user", "content": "Hi"}],
      "tools": [{"type": "function", "function": {"name": "f"}}]})"),
            "f Hi");
}

TEST(Prompts, OfTooManyBytesExceedTheContext) {
  const Prompter prompter = tiny_prompter("{{ messages[0].content * 3 }}");
  for (const std::size_t bytes : {400'000, 15 << 20}) {
    Json request = json_of(R"({"messages": [{"role": "user"}]})");
    request["messages"][0]["content"] = std::string(bytes, '<');
    EXPECT_THAT(refusal_of([&] { prompter.ids(request); }),
                testing::AllOf(StartsWith("messages|context_length_exceeded"),
                               HasSubstr("maximum context length")));
  }
}

}  // namespace
}  // namespace flashmoon::completion

// A random model writes calls only because its grammar leaves it no choice.
#include "completion/completion.h"
#include "completion/requests.h"
#include "model/golden.h"

namespace flashmoon::completion {
namespace {

struct Family {
  const char* name;
  const char* chat_template;
  /// Special tokens, from the id 263. Any other marker is plain text, but <tool_call>'s.
  std::vector<std::string> tokens;
  /// Of the token that opens a call, if there is one.
  const char* opening = nullptr;

  // NOLINTNEXTLINE(readability-identifier-naming): GoogleTest's name
  friend void PrintTo(const Family& family, std::ostream* out) { *out << family.name; }
};

Json complete_chat(const Completer& completer, const Json& request) {
  Completion completion = completer.start(Endpoint::chat, text_of(request)).get();
  while (!completion.has_ended()) completion.advance().get();
  return json_of(completion.response())["choices"];
}

/// Its biases end a string, a thought and the reply soon.
Json request_for_calls(std::string_view fields) {
  Json request = json_of(R"({"messages": [{"role": "user", "content": "Hi"}], "n": 6, "seed": 1,
    "temperature": 2, "max_tokens": 1000, "logit_bias": {"1": 4, "258": 7, "260": 4},
    "tools": [{"type": "function", "function": {"name": "get"}},
              {"type": "function", "function": {"name": "get_sky", "parameters": {
                "properties": {"city": {"type": "string", "maxLength": 9},
                               "days": {"type": "array", "minItems": 2, "maxItems": 2,
                                        "items": {"type": "integer", "minimum": 1, "maximum": 7}}},
                "required": ["city", "days"], "additionalProperties": false}}}]})");
  request.merge_patch(json_of(fields));
  return request;
}

/// Returns how many there are.
std::size_t expect_valid_calls(const Json& choice) {
  SCOPED_TRACE(text_of(choice));
  const Json calls = choice["message"].value("tool_calls", Json::array());
  EXPECT_EQ(choice["finish_reason"], calls.empty() ? "stop" : "tool_calls");
  for (const Json& call : calls) {
    const Json arguments = json_of(call["function"]["arguments"].get<std::string>());
    if (call["function"]["name"] == "get") {
      EXPECT_EQ(text_of(arguments), "{}");
      continue;
    }
    EXPECT_EQ(call["function"]["name"], "get_sky");
    EXPECT_EQ(arguments.size(), 2);
    EXPECT_TRUE(arguments.at("city").is_string());
    EXPECT_THAT(text_of(arguments.at("days")), testing::MatchesRegex(R"(\[[1-7],[1-7]\])"));
  }
  return calls.size();
}

class ForcedCalls : public testing::TestWithParam<Family> {
 protected:
  void SetUp() override {
    const test::ModelCopy copy("tools");
    if (GetParam().chat_template != nullptr) {
      REQUIRE_REAL_FILE("llama.cpp");
      copy.write("chat_template.jinja", real_template(GetParam().chat_template));
    }
    copy.patch("tokenizer_config.json", text_of({{"extra_special_tokens", GetParam().tokens}}));
    completer_.emplace(Engine(copy.load()), "tiny");
  }

  Json choices(const Json& request) const { return complete_chat(*completer_, request); }

  std::optional<Completer> completer_;
};

INSTANTIATE_TEST_SUITE_P(
    , ForcedCalls,
    testing::Values(
        Family{"Tiny", nullptr, {}, "261"}, Family{"Qwen3", "Qwen-Qwen3-0.6B", {}, "261"},
        Family{"Qwen35", "Qwen3.5-4B", {}, "261"},
        Family{
            "Llama", "meta-llama-Llama-3.2-3B-Instruct", {"<|python_tag|>", "<|eom_id|>"}, "263"},
        Family{"LlamaInText", "meta-llama-Llama-3.2-3B-Instruct", {}},
        Family{"Gemma",
               "google-gemma-4-31B-it",
               {"<|tool_call>", "<|tool_response>", "<tool_call|>"},
               "263"},
        Family{"GemmaInText", "google-gemma-4-31B-it", {}}),
    testing::PrintToStringParamName());

TEST_P(ForcedCalls, AreMadeIfRequired) {
  for (const Json& choice : choices(request_for_calls(R"({"tool_choice": "required"})"))) {
    EXPECT_GE(expect_valid_calls(choice), 1);
    EXPECT_TRUE(choice["message"]["content"].is_null()) << choice;
  }
}

TEST_P(ForcedCalls, OfANamedFunctionComeOnceAndCanBeAnswered) {
  Json request = request_for_calls(R"({"reasoning_effort": "high", "logit_bias": {"258": null},
      "tool_choice": {"type": "function", "function": {"name": "get_sky"}}})");
  const Json first = choices(request);
  for (const Json& choice : first) {
    ASSERT_EQ(expect_valid_calls(choice), 1);
    EXPECT_EQ(choice["message"]["tool_calls"][0]["function"]["name"], "get_sky");
  }
  const Json& message = first[0]["message"];
  request["messages"].push_back(message);
  request["messages"].push_back(
      {{"role", "tool"}, {"tool_call_id", message["tool_calls"][0]["id"]}, {"content", "Clear"}});
  request["n"] = 1;
  EXPECT_EQ(expect_valid_calls(choices(request)[0]), 1);
}

TEST_P(ForcedCalls, OrJsonAnswerToolsWithASchema) {
  // It starts as Llama's calls do, and the bias is against white space.
  const Json request = request_for_calls(R"({"n": 16, "temperature": 20,
      "logit_bias": {"1": 50, "198": -99, "220": -99, "258": 99, "260": 99},
      "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": {
        "type": "object", "properties": {"name": {"const": "Ann"}}, "required": ["name"],
        "additionalProperties": false}}}})");
  int answers = 0;
  for (const Json& choice : choices(request)) {
    if (expect_valid_calls(choice) > 0) continue;
    EXPECT_EQ(text_of(json_of(choice["message"]["content"].get<std::string>())),
              R"({"name":"Ann"})");
    ++answers;
  }
  EXPECT_GT(answers, 0);
}

TEST_P(ForcedCalls, MayFollowProse) {
  Json request =
      request_for_calls(R"({"parallel_tool_calls": false, "n": 12, "logit_bias": {"258": 5}})");
  if (GetParam().opening != nullptr) request["logit_bias"][GetParam().opening] = 7;
  int after_prose = 0;
  for (const Json& choice : choices(request)) {
    const std::size_t calls = expect_valid_calls(choice);
    EXPECT_LE(calls, 1);
    after_prose += calls == 1 && choice["message"]["content"].is_string();
  }
  if (GetParam().opening != nullptr) EXPECT_GT(after_prose, 0);
}

}  // namespace
}  // namespace flashmoon::completion

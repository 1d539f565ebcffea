// On the tiny model whose template opens a thought. Its tokens are bytes, '"' is 1 and 'a' is 64;
// 258 ends a reply, and 260 a thought.
#include "completion/completion.h"

#include "completion/requests.h"
#include "model/golden.h"

namespace flashmoon::completion {
namespace {

class Completions : public testing::Test {
 protected:
  Completion start(std::string_view fields, Endpoint endpoint = Endpoint::chat) const {
    Json request = json_of(R"({"messages": [{"role": "user", "content": "Hi"}], "seed": 1,
                               "temperature": 1, "max_tokens": 12, "logit_bias": {"258": -100},
                               "reasoning_effort": "high"})");
    request.merge_patch(json_of(fields));
    return completer_.start(endpoint, text_of(request)).get();
  }

  Json answer(std::string_view fields, Endpoint endpoint = Endpoint::chat) {
    Completion completion = start(fields, endpoint);
    chunks_.clear();
    while (!completion.has_ended()) {
      for (const std::string& chunk : completion.advance().get()) chunks_.push_back(json_of(chunk));
    }
    return json_of(completion.response());
  }

  Json message(std::string_view fields) { return answer(fields)["choices"][0]["message"]; }

  std::string streamed(const char* name, std::size_t index) const {
    std::string text;
    for (const Json& chunk : chunks_) {
      for (const Json& choice : chunk["choices"]) {
        if (choice["index"] == index) text += choice["delta"].value(name, "");
      }
    }
    return text;
  }

  Completer completer_{Engine(test::ModelCopy("tools").load(), {.context = 512}), "tiny"};
  std::vector<Json> chunks_;
};

TEST_F(Completions, AreRefusedByField) {
  for (const auto& [fields, field] : {
           std::pair(R"({"temperature": -1})", "temperature"),
           {R"({"top_p": "1"})", "top_p"},
           {R"({"max_completion_tokens": 0})", "max_completion_tokens"},
           {R"({"n": 1.5})", "n"},
           {R"({"stop": ["a", 3]})", "stop[1]"},
           {R"({"logit_bias": {"267": 1}})", "logit_bias.267"},
           {R"({"top_logprobs": 2})", "top_logprobs"},
           {R"({"stream_options": {"include_usage": 1}})", "stream_options.include_usage"},
           {R"({"modalities": ["text", "audio"]})", "modalities[1]"},
           {R"({"best_of": 2})", "best_of"},
           {R"({"guided_regex": "a+"})", "guided_regex"},
       }) {
    EXPECT_THAT(refusal_of([&] { start(fields); }), testing::StartsWith(concat(field, '|')));
  }
  EXPECT_THAT(refusal_of([&] { start(R"({"prompt": [1, 267]})", Endpoint::text); }),
              testing::StartsWith("prompt[1]|"));
  EXPECT_EQ(completer_.engine().statistics().waiting, 0);
}

TEST_F(Completions, PartTheThoughtFromTheAnswer) {
  const Json response = answer(R"({"stream": true, "n": 4, "max_tokens": 60, "logprobs": true,
                                   "logit_bias": {"259": -100, "260": 4}})");
  std::int64_t answer_tokens = 0;
  int with_both = 0;
  for (const Json& choice : response["choices"]) {
    const Json& whole = choice["message"];
    EXPECT_EQ(streamed("reasoning_content", choice["index"]), whole.value("reasoning_content", ""));
    EXPECT_EQ(whole["content"], streamed("content", choice["index"]));
    EXPECT_THAT(whole.value("reasoning", ""), testing::Not(testing::HasSubstr("think>")));
    with_both += whole.contains("reasoning") && !whole.value("content", "").empty();
    answer_tokens += std::ssize(choice["logprobs"]["content"]);
  }
  EXPECT_GT(with_both, 0);
  EXPECT_EQ(response["usage"]["completion_tokens"], 240);
  EXPECT_EQ(response["usage"]["completion_tokens_details"]["reasoning_tokens"],
            240 - answer_tokens);
}

TEST_F(Completions, StopInAnAnswerButNotInAThought) {
  const std::string fields = R"({"logit_bias": {"64": 100}, "stop": "aaa")";
  const Json thinking = answer(fields + "}")["choices"][0];
  EXPECT_EQ(thinking["message"]["reasoning_content"], std::string(12, 'a'));
  EXPECT_EQ(thinking["finish_reason"], "length");
  const Json direct = answer(fields + R"(, "reasoning_effort": "none"})")["choices"][0];
  EXPECT_EQ(direct["message"]["content"], "");
  EXPECT_EQ(direct["finish_reason"], "stop");
}

TEST_F(Completions, GiveEachChoiceTheNextSeed) {
  const Json choices = answer(R"({"n": 2, "seed": 7})")["choices"];
  EXPECT_NE(choices[0]["message"], choices[1]["message"]);
  EXPECT_EQ(choices[0]["message"], message(R"({"seed": 7})"));
  EXPECT_EQ(choices[1]["message"], message(R"({"seed": 8})"));
  EXPECT_NE(message(R"({"seed": null})"), message(R"({"seed": null})"));
}

TEST_F(Completions, CountAPromptOnceAndWhatWasCached) {
  const std::string prompt = concat(R"({"n": 3, "prompt": ")", std::string(150, 'a'));
  const Json first = answer(prompt + R"("})", Endpoint::text)["usage"];
  EXPECT_EQ(first["completion_tokens"], 36);
  EXPECT_EQ(first["prompt_tokens_details"]["cached_tokens"], 0);
  const Json longer = answer(prompt + R"(bb"})", Endpoint::text)["usage"];
  EXPECT_EQ(longer["prompt_tokens"], first["prompt_tokens"].get<int>() + 2);
  EXPECT_LT(longer["prompt_tokens"], 160);
  EXPECT_GE(longer["prompt_tokens_details"]["cached_tokens"], 128);
}

TEST_F(Completions, EchoAndEnd) {
  const auto choice_for = [&](std::string_view fields) -> Json {
    return answer(concat(R"({"prompt": "Hi", "echo": true, )", fields, '}'),
                  Endpoint::text)["choices"][0];
  };
  EXPECT_EQ(choice_for(R"("logit_bias": {"64": 100}, "max_completion_tokens": 2)")["text"], "Hiaa");
  EXPECT_EQ(choice_for(R"("logit_bias": {"258": 100})")["finish_reason"], "stop");
  EXPECT_EQ(choice_for(R"("logit_bias": {"258": 100}, "ignore_eos": true)")["finish_reason"],
            "length");
}

TEST_F(Completions, FreeTheirPagesWhenDropped) {
  {
    Completion completion = start(R"({"n": 2})");
    completion.advance().get();
    EXPECT_GT(completer_.engine().statistics().used_tokens, 0);
  }
  EXPECT_EQ(completer_.engine().statistics().used_tokens, 0);
}

}  // namespace
}  // namespace flashmoon::completion

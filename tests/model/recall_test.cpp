// Prefixes, batches and drafts for layers that keep only a window or a state.
#include <numeric>

#include "crowd.h"
#include "llm/cache_cost.h"
#include "llm/families/family.h"
#include "llm/perplexity.h"

namespace flashmoon::test {
namespace {

using testing::FloatNear;
using testing::Pointwise;

/// Phi-3's texts are long from 100 tokens on, so that a crowd has both kinds.
Model recalling_model(const std::string& name, const std::string& backend = "cpu") {
  const ModelCopy copy(name);
  if (name == "phi3") {
    copy.patch("config.json", R"({"original_max_position_embeddings": 100, "sliding_window": 30})");
  }
  return copy.load({device_named(backend)});
}

std::vector<Token> varied_text(int length, int seed = 0) {
  std::vector<Token> tokens(length);
  for (int at = 0; at < length; ++at) tokens[at] = (seed + at * at / 3 + 7 * at) % 251;
  return tokens;
}

class Recalling : public testing::TestWithParam<std::string> {
 protected:
  void expect_crowd(const Model& tested, int seed, CrowdSize size, Outcome& total) const {
    SCOPED_TRACE(seed);
    const Outcome outcome =
        Crowd(model_, seed, size).visit_in_steps(llm::Access::state(tested).network);
    EXPECT_EQ(outcome.failures, 0);
    total.preemptions += outcome.preemptions;
    total.reused_tokens += outcome.reused_tokens;
    total.accepted_tokens += outcome.accepted_tokens;
  }

  /// Returns how many of the prompt's tokens were reused.
  int64_t expect_as_cold(const Engine& engine, const std::vector<Token>& prompt) const {
    const Generation warm = engine.generate(prompt, greedy(4));
    const Generation cold = Sequence(model_, {.kv = DType::f32}).generate(prompt, greedy(4));
    EXPECT_THAT(warm.logprobs, Pointwise(FloatNear(2e-4), cold.logprobs));
    return warm.reused_tokens;
  }

  Model model_ = recalling_model(GetParam());
};

TEST_P(Recalling, CrowdsGetTheRepliesThatTheyWouldAlone) {
  Outcome total;
  for (int seed = 1; seed <= 4 * sweep_factor(); ++seed) expect_crowd(model_, seed, {}, total);
  EXPECT_GT(total.preemptions, 0);
  EXPECT_GT(total.reused_tokens, 1000);
  EXPECT_GT(total.accepted_tokens, 0);
}

TEST_P(Recalling, CrowdsOnAGpuDoToo) {
  REQUIRE_GPU();
  if (sweep_factor() == 1) GTEST_SKIP() << "make test-sweeps runs it";
  Outcome total;
  expect_crowd(recalling_model(GetParam(), "gpu"), 1, {.visitors = 16}, total);
  EXPECT_GT(total.reused_tokens, 0);
  EXPECT_GT(total.accepted_tokens, 0);
}

TEST_P(Recalling, ATextGoesOnFromItsEndFromItsPromptsEndAndFromWhereOthersParted) {
  const Engine engine(model_, {.kv = DType::f32, .cache_tokens = 4096});
  const std::vector<Token> prompt = varied_text(500);
  GenerateOptions endless = greedy(300);
  endless.logit_bias = {{258, -100}};
  const auto followed_by = [&](std::size_t kept, std::vector<Token> rest) {
    rest.insert(rest.begin(), prompt.begin(), prompt.begin() + static_cast<int64_t>(kept));
    return rest;
  };
  const Generation reply = engine.generate(prompt, endless);
  EXPECT_GE(expect_as_cold(engine, followed_by(500, reply.ids)), 768);
  EXPECT_GE(expect_as_cold(engine, followed_by(495, varied_text(40, 1))), 448);
  EXPECT_EQ(expect_as_cold(engine, followed_by(200, varied_text(300, 2))), 0);
  EXPECT_GE(expect_as_cold(engine, followed_by(200, varied_text(300, 3))), 192);
}

TEST_P(Recalling, RequestsThatComeTogetherShareTheirPrefix) {
  std::vector<Request> requests(3, {varied_text(300), greedy(2)});
  for (int seed = 1; Request& request : requests) {
    std::ranges::copy(varied_text(200, seed++), std::back_inserter(request.prompt));
  }
  const std::vector<Generation> replies = Engine(model_).generate_all(requests);
  EXPECT_EQ(replies[1].reused_tokens, 256);
  EXPECT_EQ(replies[2].reused_tokens, 256);
}

TEST_P(Recalling, PerplexityAgreesWithGenerating) {
  GenerateOptions endless = greedy(90);
  endless.logit_bias = {{258, -100}};
  Generation reply = Sequence(model_, {.kv = DType::f32}).generate({{5}}, endless);
  reply.ids.insert(reply.ids.begin(), 5);
  const double mean = std::reduce(reply.logprobs.begin(), reply.logprobs.end(), 0.0) / 90;
  const llm::Network& network = llm::Access::state(model_).network;
  EXPECT_NEAR(std::log(llm::perplexity(network, reply.ids, {.kv = DType::f32}).get().value), -mean,
              1e-4);
}

INSTANTIATE_TEST_SUITE_P(On, Recalling,
                         testing::Values("mistral", "phi3", "gemma3", "gemma4", "qwen3.5"),
                         [](const auto& info) {
                           return info.param.substr(0, info.param.find('.'));
                         });

TEST(SlidingLayers, LeaveOneTextItsContextAndKeepManyWithinTheBudget) {
  const llm::CacheCost mistral(llm::parse_config(R"({"model_type": "mistral"})"), DType::f16);
  constexpr int64_t kGiB = 1 << 30;
  EXPECT_EQ(mistral.of_text(100'000), kGiB / 2);
  EXPECT_GT(mistral.tokens_within(2 * kGiB, 1), 131072);
  EXPECT_EQ(mistral.tokens_within(2 * kGiB, 32), 16384);
}

TEST(SlidingLayers, HoldNoMoreForALongerText) {
  const ModelCopy copy("mistral");
  const Model model = copy.patch("config.json", R"({"max_position_embeddings": 16384})").load();
  const auto bytes_after = [&](int tokens) {
    llm::Runner runner(llm::Access::state(model).network, llm::alone({}));
    run_alone(runner, {varied_text(tokens), {}, 200});
    return runner.cache_bytes();
  };
  const int64_t annex = llm::CacheCost(llm::Access::state(model).config, DType::f16).annex;
  EXPECT_EQ(bytes_after(16000), bytes_after(2000));
  // The window of 70, a chunk of the prompt, and the window at the prompt's end.
  EXPECT_LE(bytes_after(2000), 20 * annex);
}

}  // namespace
}  // namespace flashmoon::test

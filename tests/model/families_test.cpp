// Every family against transformers' results.
#include "core/message.h"
#include "expected.h"

namespace flashmoon::test {
namespace {

using Golden = OnBackend;

void expect_golden(std::initializer_list<const char*> names, const std::string& backend) {
  double worst = 0;
  for (const char* name : names) {
    const llm::Network network = network_of(folder_files(golden(name)), backend);
    worst = std::max(worst, expect_tokens_of_transformers(network, name));
  }
  testing::Test::RecordProperty("worst_error", to_string(worst));
}

TEST_P(Golden, GivesTheTokensOfTransformers) {
  expect_golden({"qwen3", "qwen2-sharded", "qwen2-yarn", "llama3"}, GetParam());
}

INSTANTIATE_TEST_SUITE_P(On, Golden, testing::Values("reference", "cpu", "gpu", "gpu_small_limits"),
                         [](const auto& info) { return info.param; });

class Families : public OnBackend {
 protected:
  void SetUp() override {
    OnBackend::SetUp();
    if (on_gpu() && sweep_factor() == 1) GTEST_SKIP() << "make test-sweeps runs it";
  }
};

TEST_P(Families, WithWindowsOrOtherRopeDoToo) {
  expect_golden({"mistral", "smollm3", "phi3"}, GetParam());
}
TEST_P(Families, GemmaDoesToo) { expect_golden({"gemma3", "gemma4"}, GetParam()); }
TEST_P(Families, Qwen35DoesToo) { expect_golden({"qwen3.5"}, GetParam()); }

INSTANTIATE_TEST_SUITE_P(On, Families, testing::Values("reference", "cpu", "gpu"),
                         [](const auto& info) { return info.param; });

std::vector<float> logprobs_from(const ModelCopy& copy, DType kv = DType::f32,
                                 Precision precision = Precision::exact) {
  const Model model = copy.load({.on_warning = [](auto line) { ADD_FAILURE() << line; }});
  return Sequence(model, {.kv = kv, .precision = precision})
      .generate(std::vector<Token>(40, 7), greedy(8))
      .logprobs;
}

TEST(FamilyConfigs, OlderLayoutsGiveTheSameLogits) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"gemma3", R"({"text_config": {"layer_types": null, "sliding_window_pattern": 6,
          "rope_parameters": null, "rope_theta": 1000, "rope_local_base_freq": 100,
          "rope_scaling": {"rope_type": "linear", "factor": 8}}})"},
      {"gemma4", R"({"text_config": {"per_layer_config": null, "global_head_dim": 16,
          "num_global_key_value_heads": 1, "rope_parameters": null}})"},
      {"qwen3.5", R"({"text_config": {"layer_types": null, "full_attention_interval": 3}})"},
      {"phi3", R"({"rope_parameters": {"rope_type": "su"}})"},
      {"mistral", R"({"model_type": "ministral", "hidden_activation": "gelu_new"})"}};
  for (const auto& [name, changes] : cases) {
    EXPECT_EQ(logprobs_from(ModelCopy(name).patch("config.json", changes)),
              logprobs_from(ModelCopy(name)))
        << name;
  }
}

TEST(FamilyConfigs, LongRopeLeavesOtherLayersAlone) {
  const ModelCopy stretched("smollm3");
  stretched.patch("config.json", R"({"rope_parameters": {"rope_type": "longrope",
      "original_max_position_embeddings": 300, "attention_factor": 1,
      "short_factor": [2, 2, 2, 2], "long_factor": [1, 1, 1, 1]}})");
  const auto reply_of = [](const ModelCopy& copy) {
    return Sequence(copy.load()).generate(std::vector<Token>(500, 7), greedy(4)).logprobs;
  };
  EXPECT_EQ(reply_of(stretched), reply_of(ModelCopy("smollm3")));
}

TEST(FamilyConfigs, QwensLaterLayersCanSlide) {
  const auto with_window = [](int window) {
    return logprobs_from(ModelCopy("qwen3").patch(
        "config.json", concat(R"({"layer_types": null, "use_sliding_window": true,
            "max_window_layers": 1, "sliding_window": )",
                              window, "}")));
  };
  const std::vector<float> plain = logprobs_from(ModelCopy("qwen3"));
  EXPECT_THAT(with_window(47), testing::Pointwise(testing::FloatNear(1e-6), plain));
  EXPECT_THAT(with_window(4), testing::Not(testing::Pointwise(testing::FloatNear(1e-3), plain)));
}

TEST(FamiliesOnCpu, WorkWithEveryTypeOfCacheAndAgreeWithTheReference) {
  for (const char* name : {"mistral", "phi3", "gemma3", "gemma4", "qwen3.5"}) {
    SCOPED_TRACE(name);
    const ModelCopy copy(name);
    const float exact = logprobs_from(copy).front();
    EXPECT_NEAR(logprobs_from(copy, DType::f16).front(), exact, 0.01);
    EXPECT_NEAR(logprobs_from(copy, DType::q8).front(), exact, 0.1);
    // A CPU's matrix units, where there are any, round to bf16.
    EXPECT_NEAR(logprobs_from(copy, DType::f16, Precision::fast).front(), exact, 0.1);
    EXPECT_LT(copy.load().check_against_reference().error, 1e-4);
  }
}

}  // namespace
}  // namespace flashmoon::test

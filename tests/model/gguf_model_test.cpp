// The tiny checkpoints as llama.cpp's converter writes them, and such files gone wrong.
#include <cstring>

#include "expected.h"

namespace flashmoon::test {
namespace {

using testing::HasSubstr;

std::filesystem::path converted(const std::string& name) {
  return golden("gguf/" + name + ".gguf");
}

/// A copy to alter. Its header keeps its length.
class GgufCopy : public TemporaryFolder {
 public:
  explicit GgufCopy(const std::string& name) {
    std::ifstream file(converted(name), std::ios::binary);
    bytes.assign(std::istreambuf_iterator<char>(file), {});
  }

  GgufCopy& rename(std::string_view from, std::string_view to) {
    for (std::size_t at = bytes.find(from); at != std::string::npos;
         at = bytes.find(from, at + 1)) {
      bytes.replace(at, to.size(), to);
    }
    return *this;
  }

  /// The word that lies this many bytes after a key's or a tensor's name.
  GgufCopy& set(std::string_view name, std::size_t distance, std::uint32_t value) {
    std::memcpy(&bytes.at(bytes.find(name) + name.size() + distance), &value, sizeof value);
    return *this;
  }

  std::string refusal() const {
    write("tiny.gguf", bytes);
    return error_of([&] { Model(gguf_files(path() / "tiny.gguf")); });
  }

  std::string bytes;
};

// A key is followed by its value's type. A matrix's name is followed by its rank and two sizes.
constexpr std::size_t kToValue = 4;
constexpr std::size_t kToMatrixType = 20;

TEST(GgufModels, GiveTheTokensOfTransformers) {
  for (const char* name : {"qwen3", "qwen2-sharded", "qwen2-yarn", "llama3", "smollm3", "phi3",
                           "gemma3", "gemma4", "qwen3.5"}) {
    expect_tokens_of_transformers(network_of(gguf_files(converted(name)), "cpu"), name);
  }
}

using QuantizedGguf = OnBackend;

TEST_P(QuantizedGguf, GivesTheTokensOfItsDequantizedWeights) {
  const std::filesystem::path file = golden("quantized/llama-Q4_K_M.gguf");
  const llm::Network network = network_of(gguf_files(file), GetParam());
  // The CPU rounds what it multiplies them by to 16 bits.
  expect_tokens_of_transformers(network, "quantized", GetParam() == "cpu" ? 2e-3 : 2e-4);
  EXPECT_LT(network.weight_bytes(), std::filesystem::file_size(file) * 6 / 5);
}

INSTANTIATE_TEST_SUITE_P(On, QuantizedGguf, testing::Values("reference", "cpu", "gpu"),
                         [](const auto& info) { return info.param; });

TEST(GgufModels, MistralHasLostItsWindow) {
  const ModelCopy original("mistral");
  original.patch("config.json", R"({"sliding_window": 1024})");
  const std::vector<Token> prompt(100, 9);
  EXPECT_EQ(Sequence(Model(gguf_files(converted("mistral")))).generate(prompt, greedy(9)).logprobs,
            Sequence(original.load()).generate(prompt, greedy(9)).logprobs);
}

TEST(GgufModels, ReorderedRowsSurviveBeingCutForAGpu) {
  REQUIRE_GPU();
  const gpu::Device device = gpu::Device::open({.limits = gpu::Limits{.binding_bytes = 4000}});
  const auto on = llm::gpu_backend(device);
  const auto queries_on = [&](const std::shared_ptr<const llm::Backend>& backend) {
    const llm::Blueprint blueprint =
        llm::read_blueprint(llm::sources_of(gguf_files(converted("llama3"))), {}, *on, {}).get();
    const llm::Network network =
        llm::load_network(blueprint.config, blueprint.checkpoint, {}, backend).get();
    std::vector<double> values;
    for (const ops::Operand& part : network.layers[0].input) {
      std::ranges::copy(values_of(backend->start_read(part)().get()), std::back_inserter(values));
    }
    return values;
  };
  EXPECT_EQ(queries_on(on), queries_on(llm::cpu_backend(1)));
}

TEST(GgufModels, HaveTheirTokenizerAndTemplate) {
  EXPECT_EQ(Chat(Model(gguf_files(converted("qwen3")))).prompt_for("Hi, café"),
            Chat(Model(folder_files(golden("qwen3")))).prompt_for("Hi, café"));
}

TEST(GgufModels, WhatIsNotSupportedIsRefusedByName) {
  constexpr std::uint32_t kQ2K = 10;
  constexpr std::uint32_t kQ4K = 12;
  EXPECT_THAT(GgufCopy("qwen3").set("blk.1.ffn_up.weight", kToMatrixType, kQ2K).refusal(),
              HasSubstr("tensor 'blk.1.ffn_up.weight' is Q2_K, which is not supported"));
  EXPECT_THAT(GgufCopy("qwen3").set("blk.1.ffn_up.weight", kToMatrixType, kQ4K).refusal(),
              HasSubstr("Q4_K needs rows that are multiples of 256"));
  EXPECT_THAT(GgufCopy("qwen3").rename("qwen3", "mamba").refusal(),
              HasSubstr("the architecture 'mamba' is not supported"));
  EXPECT_THAT(GgufCopy("qwen3").set("qwen3.block_count", kToValue, 1).refusal(),
              HasSubstr("tensor 'blk.1.attn_k.weight' is not supported in this architecture"));
  EXPECT_THAT(GgufCopy("qwen3").set("qwen3.block_count", kToValue, 3).refusal(),
              HasSubstr("has no tensor 'blk.2.attn_norm.weight'"));
  EXPECT_THAT(GgufCopy("qwen3").set("qwen3.feed_forward_length", kToValue, 64).refusal(),
              HasSubstr("has shape [70, 48], but the file's keys call for [64, 48]"));
  EXPECT_THAT(GgufCopy("llama3").set("llama.rope.dimension_count", kToValue, 0).refusal(),
              HasSubstr("rope.dimension_count is 0"));
  EXPECT_THAT(GgufCopy("qwen3").set("qwen3.attention.head_count", kToValue, 0).refusal(),
              HasSubstr("attention.head_count is 0"));
}

TEST(GgufModels, ACutFileSaysSo) {
  GgufCopy copy("qwen3");
  copy.bytes.resize(copy.bytes.size() - 100);
  EXPECT_THAT(copy.refusal(), HasSubstr("is cut short"));
}

}  // namespace
}  // namespace flashmoon::test

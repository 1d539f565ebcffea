// Checkpoints and configs as they come from the hub, and as they go wrong.
#include "golden.h"
#include "llm/families/family.h"

namespace flashmoon::test {
namespace {

namespace fs = std::filesystem;

Generation continuation(const Model& model) {
  return Sequence(model).generate({{5, 6, 7, 8}}, greedy(8));
}

void expect_unchanged(const ModelCopy& copy, const std::string& name) {
  EXPECT_EQ(continuation(copy.load()).logprobs,
            continuation(Model(folder_files(golden(name)))).logprobs);
}

std::string refusal_of(const std::string& config_changes) {
  return error_of([&] { ModelCopy("qwen3").patch("config.json", config_changes).load(); });
}

TEST(Loading, TheIndexDecidesWhichShardsCount) {
  const ModelCopy copy("qwen2-sharded");
  copy.write("model-00009-of-00009.safetensors", "stray");
  expect_unchanged(copy, "qwen2-sharded");

  const char* index = "model.safetensors.index.json";
  const std::string shard = read_json(copy.path() / index)["weight_map"]["model.norm.weight"];
  copy.write(shard, "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_ERROR(copy.load(), shard + " is a Git LFS pointer");
  fs::remove(copy.path() / shard);
  EXPECT_ERROR(copy.load(), shard);
}

TEST(Loading, AShardsNameCannotLeadOutOfTheFolder) {
  const ModelCopy copy("qwen2-sharded");
  const ModelFiles inside = folder_files(copy.path());
  const ModelFiles no_shards = [&](std::string_view name, bool required) {
    EXPECT_TRUE(name.ends_with(".json") || name.ends_with(".jinja") ||
                name == "model.safetensors" || name == "model.gguf")
        << name;
    return inside(name, required);
  };
  for (const std::string name :
       {R"("../x")", R"("..")", R"("a/../../x")", R"("/x")", R"("..\\x")", R"("\\\\host\\x")",
        R"("C:x")", R"("x\u0000y")", R"("%2e%2e")", R"("x?y")", R"("x\ny")", R"("")", "7", "[]"}) {
    copy.patch("model.safetensors.index.json", R"({"weight_map": {"z": )" + name + "}}");
    EXPECT_ERROR(Model{no_shards}, "puts 'z' in " + name + ", which is not a plain file name");
  }
}

TEST(Loading, AFileThatIsNotWhatItsNameSaysGetsTheCause) {
  using namespace std::string_literals;
  for (const std::string file :
       {"config.json", "generation_config.json", "tokenizer_config.json",
        "model.safetensors.index.json", "tokenizer.json", "chat_template.jinja",
        "special_tokens_map.json", "added_tokens.json"}) {
    const ModelCopy copy("qwen2-sharded");
    for (const auto& [contents, cause] : {std::pair{"\xFF\xFE{\0}\0"s, "is text in UTF-16"},
                                          {"{\0}\0"s, "in UTF-8: byte 1 is NUL"},
                                          {"{\"caf\xE9\": 1}", "UTF-8"},
                                          {"version https://git-lfs", "is a Git LFS pointer"},
                                          {"\r\n<!doctype html>", "is an HTML page"}}) {
      copy.write(file, contents);
      EXPECT_THAT(error_of([&] { Chat{copy.load()}; }),
                  testing::AllOf(testing::StartsWith(file), testing::HasSubstr(cause)));
    }
  }
}

TEST(Loading, TensorsMayLieAtOddOffsets) {
  const ModelCopy copy("qwen3");
  std::ifstream file(golden("qwen3") / "model.safetensors", std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  ++bytes[0];  // The low byte of the header's length, which was a multiple of 8.
  copy.write("model.safetensors", bytes.insert(9, " "));
  expect_unchanged(copy, "qwen3");
}

TEST(Loading, AHostsUnmappedFilesGiveTheSameResult) {
  struct Streamed : File {
    std::shared_ptr<const File> inner;
    int64_t size() const override { return inner->size(); }
    void read(int64_t offset, std::span<std::byte> bytes) const override {
      inner->read(offset, bytes);
    }
  };
  const ModelFiles mapped = folder_files(golden("qwen3"));
  const ModelFiles streamed = [&](std::string_view name, bool required) {
    const auto file = std::make_shared<Streamed>();
    file->inner = mapped(name, required);
    return file->inner ? file : nullptr;
  };
  EXPECT_EQ(continuation(Model(streamed)).logprobs, continuation(Model(mapped)).logprobs);
}

TEST(Config, OlderLayoutsGiveTheSameLogits) {
  expect_unchanged(ModelCopy("qwen2-yarn").patch("config.json", R"({
      "rope_parameters": null, "rope_theta": 1000, "dtype": null, "torch_dtype": "float32",
      "rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 256},
      "layer_types": null, "sliding_window": 2, "use_sliding_window": false})"),
                   "qwen2-yarn");
  const ModelCopy copy("qwen3");
  copy.write("config.json", "\xEF\xBB\xBF" + read_json(copy.path() / "config.json").dump(1, '\r'));
  expect_unchanged(copy, "qwen3");
}

TEST(Config, Llama3Frequencies) {
  for (const std::string key : {"type", "rope_type"}) {
    const std::vector<double> frequencies =
        llm::parse_config(R"({"model_type": "llama", "vocab_size": 9, "hidden_size": 64,
          "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1,
          "rope_theta": 500000, "rope_scaling": {")" +
                          key + R"(": "llama3", "factor": 32,
          "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192}})")
            .rotations[0]
            .frequencies;
    EXPECT_EQ(frequencies[0], 1);
    EXPECT_NEAR(frequencies[16], 4.29557e-4, 1e-9);
    EXPECT_NEAR(frequencies[31], 9.41831e-8, 1e-13);
  }
}

TEST(Config, OtherMathsIsRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"model_type": "gemma2"})", "'gemma2' is not supported"},
      {R"({"model_type": "qwen3_moe", "num_experts": 128})", "is a mixture of experts"},
      {R"({"model_type": "qwen3_5_moe", "text_config": {"model_type": "qwen3_5_moe_text", "num_experts": 8}})",
       "is a mixture of experts"},
      {R"({"model_type": "gemma4", "text_config": {"enable_moe_block": true}})",
       "is a mixture of experts"},
      {R"({"tie_word_embeddings": false})", "has no tensor 'lm_head.weight'"},
      {R"({"transformers_weights": "../model.safetensors"})", "not a plain file name"},
      {R"({"hidden_act": "gelu"})", "hidden_act = \"gelu\""},
      {R"({"quantization_config": {"quant_method": "fp8"}})", "quantization_config"},
      {R"({"layer_types": ["full_attention", "sliding_attention"]})", "layer_types"},
      {R"({"layer_types": ["full_attention", "mamba"]})", "layer_types"},
      {R"({"rope_parameters": {"rope_type": "other"}})", "\"other\" is not supported"},
      {R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
      {R"({"hidden_size": "48"})", "hidden_size is \"48\", but must be a whole number"},
      {R"({"eos_token_id": 18446744073709551615})", "must be token ids"},
      {R"({"rms_norm_eps": 1e-320})", "within f32's range"},
      {R"({"rope_parameters": {"rope_type": "yarn", "factor": 1e-320}})", "within f32's range"},
      {R"({"model_type": "llama", "head_dim": null, "hidden_size": 1})", "has no head_dim"},
      {R"({"model_type": "\u001b[2J"})", R"('\x1b[2J' is not supported)"},
      {R"({"vocab_size": null})", "calls for [151936, 48]"},
      {R"({"num_key_value_heads": 4})", "a divisor of the 6"},
      {R"({"head_dim": 8})", "has shape [96, 48], but config.json calls for [48, 48]"}};
  for (const auto& [changes, cause] : cases)
    EXPECT_THAT(refusal_of(changes), testing::HasSubstr(cause));
}

TEST(GenerationConfig, GivesDefaultsAndEitherFilesEndTokens) {
  const std::vector<Token> ids = continuation(ModelCopy("qwen2-sharded").load()).ids;
  for (const char* file : {"config.json", "generation_config.json"}) {
    const std::string changes = io::Json{{"eos_token_id", {265, ids[0]}}}.dump();
    const Generation ended = continuation(ModelCopy("qwen2-sharded").patch(file, changes).load());
    EXPECT_THAT(ended.ids, testing::ElementsAre(ids[0]));
    EXPECT_EQ(ended.text, "");
    EXPECT_EQ(ended.finish_reason, FinishReason::stop);
  }

  std::string warnings;
  const ModelCopy copy("qwen3");
  copy.patch(
      "generation_config.json",
      R"({"do_sample": true, "temperature": 0.6, "top_k": 20, "min_p": 0.1, "typical_p": 0.5})");
  const Sampling sampling =
      copy.load({.on_warning = [&](auto line) { warnings += line; }}).default_sampling();
  EXPECT_EQ(sampling.temperature, 0.6);
  EXPECT_EQ(sampling.top_k, 20);
  EXPECT_EQ(sampling.min_p, 0.1);
  EXPECT_THAT(warnings, testing::HasSubstr("typical_p"));
  EXPECT_EQ(copy.patch("generation_config.json", R"({"do_sample": false})")
                .load()
                .default_sampling()
                .temperature,
            0);
}

TEST(Loading, OnlyAChatNeedsATemplateAndTheJinjaFileWins) {
  const ModelCopy copy("qwen3");
  copy.write("chat_template.jinja", "!");
  EXPECT_THAT(Chat(copy.load()).prompt_for("Hi"), testing::ElementsAre(0));
  fs::remove(copy.path() / "chat_template.jinja");
  fs::remove(copy.path() / "tokenizer_config.json");
  expect_unchanged(copy, "qwen3");
  EXPECT_ERROR(Chat{copy.load()}, "chat template");
}

}  // namespace
}  // namespace flashmoon::test

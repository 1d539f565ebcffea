// What a comparison of tokens, in tests/pytorch/test_checkpoints.py, cannot show about the ways in
// which models are saved: memory, downloads, warnings, refusals, and the GPU.
#include "golden.h"
#include "io/safetensors.h"
#include "llm/families/family.h"
#include "llm/model_state.h"
#include "llm/safetensors_checkpoint.h"

namespace flashmoon::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kEmbedding = "model.embed_tokens.weight";
constexpr const char* kHead = "lm_head.weight";

/// The tiny Qwen3.
class Tuned : public TensorCopy {
 public:
  Tuned() : TensorCopy("qwen3") {}

  Tensor& put(const std::string& name, Tensor tensor) {
    return tensors.insert_or_assign(name, std::move(tensor)).first->second;
  }
  Tensor& copy_the_head(DType dtype) { return put(kHead, convert(tensors.at(kEmbedding), dtype)); }
};

bool shares_its_head(const Model& model) {
  const llm::Network& network = llm::Access::state(model).network;
  return network.head[0].data.host == network.embedding[0].data.host;
}

std::vector<std::string> warnings_of(const ModelCopy& copy) {
  std::vector<std::string> warnings;
  copy.load({.on_warning = [&](std::string_view line) { warnings.emplace_back(line); }});
  return warnings;
}

Reply reply_of(const Model& model, const GenerateOptions& options = greedy(4),
               DType kv = DType::f32) {
  return Chat(model, {.kv = kv}).send("Hello there", options);
}

TEST(TiedHead, IsHeldOnceUnlessOneValueDiffers) {
  Tuned files;
  EXPECT_TRUE(shares_its_head(files.load()));
  for (const DType dtype : {DType::bf16, DType::f32}) {
    files.copy_the_head(dtype);
    EXPECT_TRUE(shares_its_head(files.save().load())) << to_string(dtype);
  }
  EXPECT_THAT(warnings_of(files), ElementsAre());
  files.tensors.at(kHead).values<float>()[6000] += 1;
  EXPECT_FALSE(shares_its_head(files.save().load()));
  files.tensors.erase(kEmbedding);
  EXPECT_TRUE(shares_its_head(files.save().load()));
  EXPECT_ERROR(files.patch("config.json", R"({"tie_word_embeddings": false})").load(), kEmbedding);
}

/// Counts what would be downloaded beside the header.
struct RemoteFile : llm::Source {
  std::shared_ptr<const File> inner;
  bool reachable = true;
  mutable int64_t fetched = 0;

  int64_t size() const override { return inner->size(); }
  bool is_remote() const override { return true; }
  Async<> read(int64_t offset, std::span<std::byte> bytes) const override {
    co_return inner->read(offset, bytes);
  }
  Async<bool> read_if_reachable(int64_t offset, std::span<std::byte> bytes) const override {
    if (!reachable) co_return false;
    fetched += std::ssize(bytes);
    co_return co_await Source::read_if_reachable(offset, bytes);
  }
};

TEST(TiedHead, OfADownloadIsComparedAtItsEndsIfTheyCanBeHad) {
  Tuned files;
  files.patch("config.json", R"({"vocab_size": 5000})");
  files.put(kEmbedding, random_tensor(DType::f32, {5000, 48}, 1));
  const auto remote = std::make_shared<RemoteFile>();
  std::string warnings;
  const auto is_tied = [&] {
    remote->inner = folder_files(files.save().path())("model.safetensors", true);
    const llm::Sources sources = [&](std::string_view name,
                                     bool) -> Async<std::shared_ptr<const llm::Source>> {
      co_return name == "model.safetensors" ? remote : nullptr;
    };
    llm::Config config = llm::parse_config(read_json(files.path() / "config.json").dump());
    llm::open_safetensors(sources, config, [&](std::string_view line) { warnings += line; }).get();
    return config.tied_embeddings;
  };

  const std::span<float> head = files.copy_the_head(DType::f32).values<float>();
  EXPECT_TRUE(is_tied());
  EXPECT_EQ(remote->fetched, 2 * 1024 * 48 * 4);
  head.back() += 1;
  EXPECT_FALSE(is_tied());
  EXPECT_EQ(warnings, "");
  remote->reachable = false;
  EXPECT_TRUE(is_tied());
  EXPECT_THAT(warnings, HasSubstr("'lm_head.weight' is not in the cache"));
}

TEST(Checkpoints, InF64AreQuantizedAsInF32) {
  Tuned files;
  files.patch("config.json", R"({"intermediate_size": 64})");
  for (auto& [name, tensor] : files.tensors) {
    if (name.find(".mlp.") == std::string::npos) continue;
    const bool is_down = tensor.shape()[0] == 48;
    tensor = convert(tensor.view().slice(is_down ? 1 : 0, 0, 64), DType::f32);
  }
  const Reply expected = reply_of(files.save().load({.weights = DType::q8}));
  for (auto& [name, tensor] : files.tensors) tensor = convert(tensor, DType::f64);
  EXPECT_EQ(reply_of(files.save().load({.weights = DType::q8})).logprobs, expected.logprobs);
}

TEST(Checkpoints, WhatGoesUnusedIsWarnedOf) {
  Tuned files;
  for (const char* name : {"score.weight", "model.layers.0.self_attn.q_proj.bias",
                           "model.layers.0.self_attn.rotary_emb.inv_freq"}) {
    files.put(name, filled({8}, 1));
  }
  files.save().write("adapter_config.json", "{}");
  EXPECT_THAT(warnings_of(files),
              ElementsAre(HasSubstr("the adapter beside the weights is not applied"),
                          HasSubstr("'model.layers.0.self_attn.q_proj.bias' and 1 more")));
}

TEST(Checkpoints, OtherFormatsAreNamedWithWhatToDo) {
  Tuned files;
  const auto refusal = [&] { return error_of([&] { files.load(); }); };
  files.put("model.layers.0.self_attn.q_proj.scales", filled({96, 1}, 1));
  files.save();
  EXPECT_THAT(refusal(), AllOf(HasSubstr("by MLX"), HasSubstr("set `weights` to q8")));

  fs::rename(files.path() / "model.safetensors", files.path() / "pytorch_model.bin");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("pytorch_model.bin"), HasSubstr("save_pretrained")));

  files.patch("config.json",
              R"({"quantization": {"bits": 4}, "quantization_config": {"bits": 4}})");
  EXPECT_THAT(refusal(), HasSubstr("by MLX"));
  files.patch("config.json", R"({"quantization_config": {"quant_method": "awq"}})");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("by awq"), HasSubstr("set `weights` to q8")));

  fs::remove(files.path() / "config.json");
  EXPECT_THAT(refusal(), HasSubstr("has no config.json"));
  files.write("adapter_config.json", R"({"base_model_name_or_path": "Qwen/Qwen3-0.6B"})");
  EXPECT_THAT(refusal(),
              AllOf(HasSubstr("adapter for Qwen/Qwen3-0.6B"), HasSubstr("merge_and_unload")));
}

TEST(Checkpoints, PythonsFloatsAreRefusedOnlyWhereANumberIsNeeded) {
  const ModelCopy copy("qwen3");
  copy.write("generation_config.json", R"({"loss": NaN, "range": [-Infinity, Infinity]})");
  EXPECT_THAT(reply_of(copy.load()).ids, ElementsAre(96, 43, 193, 193));
  copy.write("generation_config.json", R"({"repetition_penalty": Infinity})");
  EXPECT_ERROR(copy.load(), R"(repetition_penalty is "Infinity", but must be a number)");
}

TEST(TokenizerFiles, BadOnesAreNamed) {
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {"tokenizer_config.json", R"({"bos_token": 1})", "bos_token is 1"},
      {"tokenizer_config.json", R"({"added_tokens_decoder": {"x": {}}})", "key is not an id"},
      {"tokenizer_config.json", R"({"added_tokens_decoder": {"1": {}}})", "content is missing"},
      {"special_tokens_map.json", "[]", "not a JSON object"},
      {"added_tokens.json", R"({"<a>": -1})", "<a> is -1"}};
  for (const auto& [file, contents, cause] : cases) {
    const ModelCopy copy("qwen3");
    copy.write(file, contents);
    EXPECT_THAT(error_of([&] { copy.load(); }), AllOf(testing::StartsWith(file), HasSubstr(cause)));
  }

  const ModelCopy copy("qwen3");
  fs::remove(copy.path() / "tokenizer.json");
  EXPECT_ERROR(copy.load(), "has no tokenizer.json");
  copy.write("vocab.json", R"({"a": 0})");
  copy.write("merges.txt", "#version: 0.2\r\na\r\n");
  EXPECT_ERROR(copy.load(), "tokenizer_class is missing");
  copy.patch("tokenizer_config.json", R"({"tokenizer_class": "Qwen2Tokenizer"})");
  EXPECT_ERROR(copy.load(), "merges.txt: line 2 is not a pair");
}

TEST(GenerationConfig, EachSettingThatIsNotFollowedIsWarnedOf) {
  const ModelCopy copy("qwen3");
  copy.patch("generation_config.json", R"({"num_beams": 1, "max_length": 20, "min_length": 0,
      "begin_suppress_tokens": [], "token_healing": false, "top_k": -1, "eos_token_id": -1})");
  copy.patch("config.json", R"({"do_sample": false, "temperature": 1.0})");
  EXPECT_THAT(warnings_of(copy), ElementsAre());

  copy.patch("generation_config.json", R"({"bad_words_ids": [[1, 2]], "max_length": 100,
      "min_new_tokens": 2, "stop_strings": ["x"]})");
  copy.patch("config.json", R"({"repetition_penalty": 1.1})");
  EXPECT_THAT(warnings_of(copy),
              ElementsAre(HasSubstr("bad_words_ids"), HasSubstr("min_new_tokens"),
                          HasSubstr("stop_strings"), HasSubstr("max_length"),
                          testing::StartsWith("config.json: repetition_penalty is ignored")));
}

TEST(GenerationConfig, ALimitOrAWordThatMakesNoSenseIsOnlyWarnedOf) {
  const ModelCopy copy("qwen3");
  copy.patch("generation_config.json", R"({"bad_words_ids": [5], "max_new_tokens": 0})");
  EXPECT_THAT(warnings_of(copy),
              ElementsAre(HasSubstr("bad_words_ids"), HasSubstr("max_new_tokens is 0")));
}

TEST(GenerationConfig, MaxNewTokensIsOnlyTheDefault) {
  const ModelCopy copy("qwen3");
  const Model model = copy.patch("generation_config.json", R"({"max_new_tokens": 2})").load();
  const Reply reply = reply_of(model, {});
  EXPECT_THAT(reply.ids, ElementsAre(96, 43));
  EXPECT_EQ(reply.finish_reason, FinishReason::length);
  EXPECT_EQ(reply_of(model).ids.size(), 4U);
}

TEST(EndTokens, TheTokenizersEndsAChatButNoRawText) {
  const ModelCopy copy("qwen3");
  // The spelling of token 43.
  const Model model = copy.patch("tokenizer_config.json", R"({"eos_token": "L"})").load();
  const Reply reply = reply_of(model);
  EXPECT_THAT(reply.ids, ElementsAre(96, 43));
  EXPECT_EQ(reply.finish_reason, FinishReason::stop);
  const std::vector<Token> prompt = Chat(model).prompt_for("Hello there");
  EXPECT_THAT(Sequence(model, {.kv = DType::f32}).generate(prompt, greedy(4)).ids,
              ElementsAre(96, 43, 193, 193));
}

class Saved : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "cpu") return;
    REQUIRE_GPU();
    static const auto* const device = new gpu::Device(gpu::Device::open());
    where_.device = *device;
  }

  Model load(const ModelCopy& copy) const { return copy.load(where_); }

 private:
  ModelOptions where_;
};

TEST_P(Saved, SuppressedTokensAreNeverChosen) {
  const ModelCopy copy("qwen3");
  copy.patch("generation_config.json", R"({"suppress_tokens": [193]})");
  EXPECT_THAT(reply_of(load(copy)).ids, ElementsAre(96, 43, 89, 89));
}

TEST_P(Saved, KeysThatOverflowAnF16CacheAreNamed) {
  Tuned files;
  files.put("model.layers.0.self_attn.k_norm.weight", filled({16}, 1e5));
  files.put("model.layers.0.self_attn.q_norm.weight", filled({16}, 1e-5));
  const Model model = load(files.save());
  EXPECT_THAT(error_of([&] { reply_of(model, greedy(4), DType::f16); }),
              AllOf(HasSubstr("keys of layer 0"), HasSubstr("--kv f32")));
  EXPECT_EQ(reply_of(model).ids.size(), 4U);
  EXPECT_TRUE(model.check_against_cpu().matches());
}

INSTANTIATE_TEST_SUITE_P(On, Saved, testing::Values("cpu", "gpu"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace flashmoon::test

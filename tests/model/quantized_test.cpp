// Quantizing a model as it loads, and what happens when it does not fit.
#include "golden.h"
#include "io/safetensors.h"
#include "llm/families/family.h"
#include "llm/loading.h"
#include "llm/model_state.h"

namespace flashmoon::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

using Tensors = std::map<std::string, Tensor>;

/// The golden Qwen3 with other widths and random weights. Its MLP's width is no multiple of 32, and
/// its keys are no whole number of bands.
class WideModel : public ModelCopy {
 public:
  explicit WideModel(bool tied) : ModelCopy("qwen3") {
    patch("config.json", concat(R"({"hidden_size": 64, "head_dim": 8, "num_attention_heads": 12,
        "num_key_value_heads": 3, "tie_word_embeddings": )",
                                tied ? "true}" : "false}"));
    const auto draw = [this](const std::string& name, const Shape& shape) {
      tensors.emplace(
          name, random_tensor(DType::bf16, shape, tensors.size(), shape.rank() == 2 ? 0.15F : 1));
      return llm::StoredTensor{nullptr, 0, DType::bf16, shape};
    };
    llm::plan_network(llm::parse_config(read_json(path() / "config.json").dump()), {draw}, {});
    save();
  }

  void save() const {
    io::write_safetensors(path() / "model.safetensors", {tensors.begin(), tensors.end()});
  }

  Tensors tensors;
};

class Quantized : public testing::TestWithParam<std::string> {};

TEST_P(Quantized, AModelEqualsItsDequantizedCheckpoint) {
  std::optional<gpu::Device> device;
  if (GetParam() != "cpu") {
    REQUIRE_GPU();
    device = gpu::Device::open(
        {.limits = gpu::Limits{.binding_bytes = GetParam() == "gpu" ? 1 << 27 : 17'000}});
  }
  const std::vector<Token> prompt{5, 266, 7, 8, 100, 255, 256, 0, 31};
  double worst = 0;
  for (const auto& [weights, tied] :
       {std::pair{DType::q8, true}, {DType::q4, true}, {DType::q4, false}}) {
    WideModel files(tied);
    const Model model = files.load({.device = device, .weights = weights});
    const Generation actual = Sequence(model, {DType::f32, 32}).generate(prompt, greedy(8));

    const std::string head = tied ? "model.embed_tokens.weight" : "lm_head.weight";
    for (auto& [name, tensor] : files.tensors) {
      if (tensor.shape().rank() == 1 || name.ends_with("down_proj.weight")) continue;
      const bool keeps_8 = name == head || name.ends_with("v_proj.weight");
      tensor = ops::dequantize(ops::quantize(tensor, keeps_8 ? DType::q8 : weights));
    }
    files.save();
    const Generation expected =
        Sequence(files.load(), {DType::f32, 32}).generate(prompt, greedy(8));
    ASSERT_EQ(actual.ids, expected.ids);
    const Shape tokens{std::ssize(actual.ids)};
    const double error =
        max_error({actual.logprobs.data(), tokens}, {expected.logprobs.data(), tokens});
    EXPECT_LT(error, 2e-3);
    worst = std::max(worst, error);
  }
  RecordProperty("worst_error", to_string(worst));
}

INSTANTIATE_TEST_SUITE_P(On, Quantized, testing::Values("cpu", "gpu", "gpu_small_limits"),
                         [](const auto& info) { return info.param; });

TEST(Quantizing, TheChecksCompareLikeWithLike) {
  const WideModel files(true);
  EXPECT_TRUE(files.load({.weights = DType::q4}).check_against_reference().matches());
  REQUIRE_GPU();
  EXPECT_TRUE(files.load({.device = gpu::Device::open(), .weights = DType::q4})
                  .check_against_cpu()
                  .matches());
}

TEST(Quantizing, RefusesOtherTypesAndNamesABadTensor) {
  WideModel files(true);
  EXPECT_ERROR(files.load({.weights = DType::f16}), "q8 or q4, not f16");
  files.tensors.at("model.layers.1.mlp.up_proj.weight") = filled({70, 64}, kInfinity);
  files.save();
  EXPECT_ERROR(files.load({.weights = DType::q8}),
               "'model.layers.1.mlp.up_proj.weight' holds NaN, an inf");
}

llm::Config qwen3() {
  return llm::parse_config(read_json("bench/shapes/qwen3-0.6b/config.json").dump());
}

llm::StoredTensor unread(const std::string& /*name*/, const Shape& shape) {
  return {nullptr, 0, DType::bf16, shape};
}

TEST(Quantizing, QwensWeightsTakeWhatTheDocsSay) {
  const auto megabytes = [](llm::Quantization type) {
    return ceil_div(llm::plan_network(qwen3(), {unread}, type).network.weight_bytes(), 1'000'000);
  };
  EXPECT_EQ(megabytes({}), 1192);
  EXPECT_EQ(megabytes(DType::q8), 634);
  EXPECT_EQ(megabytes(DType::q4), 428);
}

/// Memory that is counted but not taken. Like a GPU, it may know its size or find out late.
class Ledger final : public llm::Backend {
 public:
  Ledger(int64_t bytes, bool known) : Backend(1), bytes_(bytes), known_(known) {}

  std::optional<int64_t> capacity() const override {
    return known_ ? std::optional(bytes_) : std::nullopt;
  }

  ops::Operand alloc(DType dtype, const Shape& shape) const override {
    ops::Operand operand({}, dtype, shape);
    operand.data.host = {this, [this, taken = operand.bytes()](const void*) { used_ -= taken; }};
    overdrawn_ |= (used_ += operand.bytes()) > bytes_;
    return operand;
  }

  ops::Weight place(std::span<const llm::Matrix> matrices,
                    std::vector<llm::Transfer>& /*transfers*/) const override {
    ops::Weight weight;
    for (const auto& [stored, dtype] : matrices) weight.push_back(alloc(dtype, stored.shape));
    return weight;
  }

  Async<> sync() const override {
    if (std::exchange(overdrawn_, false)) throw OutOfMemory("out of GPU memory");
    co_return;
  }

  void write(const ops::Operand& /*to*/, const TensorView& /*from*/) const override {}
  void copy(const ops::Operand& /*to*/, const ops::Operand& /*from*/) const override {}
  llm::PendingRead start_read(const ops::Operand& /*from*/) const override { return {}; }
  llm::Program compile(std::vector<llm::Step> /*steps*/,
                       gpu::ScratchMemory& /*scratch*/) const override {
    return {};
  }
  void run(const llm::Program& /*program*/) const override {}

 private:
  int64_t bytes_;
  bool known_;
  mutable int64_t used_ = 0;
  mutable bool overdrawn_ = false;
};

TEST(Fitting, ARefusalSaysWhatIsNeededAndWhatWouldFit) {
  for (const bool known : {true, false}) {
    const auto refusal = [&](int64_t megabytes, llm::Quantization type) {
      return error_of([&] {
        llm::reserve_network(qwen3(), {unread}, type,
                             std::make_shared<Ledger>(megabytes * 1'000'000, known))
            .get();
      });
    };
    EXPECT_EQ(refusal(1500, {}), "");
    EXPECT_THAT(refusal(1000, {}),
                AllOf(HasSubstr("needs 1.5 GB"),
                      HasSubstr("fit with `weights` set to q8 (894 MB) or q4 (688 MB)")));
    EXPECT_EQ(refusal(1000, DType::q8), "");
    EXPECT_THAT(refusal(800, {}), HasSubstr("set to q4 (688 MB)"));
    EXPECT_THAT(refusal(400, DType::q8),
                HasSubstr("even with `weights` set to q4 it needs 688 MB"));
    EXPECT_THAT(refusal(400, DType::q4), HasSubstr("q4 is the smallest"));
  }
}

TEST(Fitting, AVastModelIsRefusedBeforeItsWeightsAreFetched) {
  const ModelCopy copy("qwen3");
  copy.patch("config.json",
             R"({"hidden_size": 262144, "intermediate_size": 262144, "num_hidden_layers": 1000})");
  std::vector<std::string> opened;
  EXPECT_ERROR(Model([&](std::string_view name, bool required) {
                 opened.emplace_back(name);
                 return folder_files(copy.path())(name, required);
               }),
               "out of memory: the model needs 412");
  EXPECT_THAT(opened, testing::ElementsAre("model.gguf", "config.json"));
}

}  // namespace
}  // namespace flashmoon::test

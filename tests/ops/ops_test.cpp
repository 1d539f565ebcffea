// The kernel library against its oracles.
#include <map>

#include "fixture.h"

namespace flashmoon::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

TEST_P(Ops, LinearOnRandomShapes) {
  std::mt19937 engine(static_cast<unsigned>(GetParam() + 1));
  const auto pick = [&](std::initializer_list<int64_t> choices) {
    return choices.begin()[engine() % choices.size()];
  };
  for (int round = 0; round < (on_gpu() ? 16 : 120); ++round) {
    check(linear_case({round % 2 == 0 ? pick({1, 1, 2, 3, 5, 8, 11}) : pick({17, 33, 130}),
                       pick({1, 7, 64, 131, 500}), pick({1, 7, 36, 64, 250, 576, 2056}),
                       static_cast<DType>(round % 3), engine() % 2 == 0, engine() % 2 == 0,
                       engine() % 2 == 0, engine() % 2 == 0}));
  }
}

TEST_P(Ops, LinearWithFewOutputsAndManyInputs) {
  check(
      linear_case({.tokens = 29, .outputs = 37, .inputs = 1024, .bias = true, .accumulate = true}));
  check(linear_case({.tokens = 40, .outputs = 64, .inputs = 288, .dtype = DType::f16}));
}

TEST_P(Ops, GemvWritesEveryRowOfAVocabularyAndNothingBeyond) {
  for (const int64_t rows : {65535, 65536, 151936}) {
    check(linear_case({1, rows, 8}));
    const Operand wide = on().upload(filled({1, rows + 3}, -1));
    run(ops::Linear{
        wide.slice(1, 0, rows), given({1, 1}, {2}), {on().upload(filled({rows, 1}, 3))}});
    const std::vector<double> out = read(wide);
    EXPECT_EQ(std::count(out.begin(), out.end() - 3, 6), rows);
    EXPECT_EQ(std::count(out.end() - 3, out.end(), -1), 3);
  }
}

TEST_P(Ops, AWeightsPartsKeepTheirOwnDtypes) {
  for (const int64_t tokens : {1, 9, 29}) {
    check({"blocks", [tokens](const llm::Backend& backend) {
             auto op = std::get<ops::Linear>(
                 linear_case({.tokens = tokens, .outputs = 64, .inputs = 16, .bias = true})
                     .make(backend));
             op.weight = {backend.upload(random_tensor(DType::f16, {51, 16}, 1, 0.25)),
                          backend.upload(random_tensor(DType::f32, {13, 16}, 2, 0.25))};
             return op;
           }});
  }
}

TEST_P(Ops, RowKernels) {
  for (const auto& [tokens, width] : {std::pair{1, 1}, {3, 37}, {70, 1024}}) {
    check(rms_norm_case(tokens, width, false));
    check(rms_norm_case(tokens, width, true));
    check(silu_multiply_case(tokens, width));
    check(add_case(tokens, width));
    check(embed_case(tokens, 301, width, static_cast<DType>(width % 3)));
  }
  check(embed_case(2, 50, 6, DType::bf16));
}

TEST_P(Ops, Rope) {
  check(rope_case({1, 1, 2}));
  check(rope_case({5, 3, 22, 0, true}));
  check(rope_case({1, 16, 128, 8, true}));
  check(rope_case({33, 6, 80, 2, false, DType::f32}));
  check(rope_case({4, 3, 6, 3, true, DType::bf16}));
}

TEST_P(Ops, RopeKeepsItsAngleAtLongPositions) {
  const Operand out = given({1, 1, 2}, {0, 0});
  run(ops::Rope{out, given({1, 1, 2}, {1, 0}), on().upload(ops::rotation_table({{1.0}}, 40960)),
                given({1}, {40960}, DType::i32)});
  EXPECT_THAT(read(out), ElementsAre(DoubleNear(0.466897, 1e-6), DoubleNear(-0.884312, 1e-6)));
}

TEST_P(Ops, SiluSaturates) {
  const Operand out = given({1, 2}, {0, 0});
  run(ops::SiluMultiply{out, given({1, 2}, {100, -100}), given({1, 2}, {1, 1})});
  EXPECT_THAT(read(out), ElementsAre(100, 0));
}

TEST_P(Ops, ArgmaxTakesTheLowestOfATie) {
  for (const int64_t size : {1, 33, 151936}) check(argmax_case(size));
  std::vector<double> values(70'001, -1e30);
  values[0] = -kInfinity;
  values[40'003] = values[40'001] = values[70'000] = -5;
  const Operand out = given({1}, {0}, DType::i32);
  run(ops::Argmax{out, given({std::ssize(values)}, values)});
  EXPECT_THAT(read(out), ElementsAre(40'001));
}

TEST_P(Ops, SamplingDrawsTheOraclesToken) {
  std::uint64_t seed = 0;
  for (const int64_t vocabulary : {3, 1001, 151936}) {
    for (ops::Sampling sampling : std::vector<ops::Sampling>{{0, 0, 1, 3},
                                                             {1},
                                                             {0.6, 20, 0.95},
                                                             {2, 700},
                                                             {1.5, 0, 0.5, 1.3},
                                                             {1e-20},
                                                             {1, 0, 0},
                                                             {1, 1}}) {
      sampling.seed = seed += 0x1'0000'0001;
      check(sample_case(vocabulary, sampling));
    }
  }
}

TEST_P(Ops, OnlyAllowedTokensAreChosenAndTheLogprobIsOfAll) {
  std::vector<double> logits(35, 0);
  logits[2] = 9;
  logits[33] = 5;
  logits[34] = 4;
  std::array<bool, 35> allowed{};
  const Operand tokens = on().alloc(DType::i32, {1});
  const Operand logprob = on().alloc(DType::f32, {1});
  const auto chosen = [&](const ops::Sampling& sampling) {
    run(ops::Sample{
        tokens, given({35}, logits), sampling, {}, logprob, on().upload({allowed.data(), {35}})});
    return read(tokens)[0];
  };
  if (on_gpu()) {
    EXPECT_EQ(chosen({}), -1);
  } else {
    EXPECT_ERROR(chosen({}), "no allowed token");
  }
  allowed[0] = allowed[34] = true;
  // Top-k and top-p see only what is allowed.
  for (const ops::Sampling& sampling : {ops::Sampling{}, {1, 1}, {1, 0, 0.9}, {0.1, 20}}) {
    EXPECT_EQ(chosen(sampling), 34);
    EXPECT_NEAR(read(logprob)[0], 4 - std::log(32 + std::exp(9) + std::exp(5) + std::exp(4)), 1e-5);
  }

  std::int32_t token = 0;
  ops::run_reference(ops::Sample{.tokens = {&token, {1}},
                                 .logits = {logits.data(), {35}},
                                 .allowed = Operand(allowed.data(), {35})});
  EXPECT_EQ(token, 34);
}

TEST_P(Ops, TemperatureComesBeforeTopP) {
  EXPECT_THAT(draws({2, 1, 0}, {.temperature = 0.6, .top_p = 0.8}, 100), testing::Each(0));
  EXPECT_THAT(draws({2, 1, 0}, {.temperature = 1, .top_p = 0.8}, 100), testing::Contains(1));
  // Top-p sees what top-k leaves: 0.73 of the two, where it would be 0.67 of the three.
  EXPECT_THAT(draws({2, 1, 0}, {.temperature = 1, .top_k = 2, .top_p = 0.7}, 100),
              testing::Each(0));
}

TEST_P(Ops, DrawsFollowTheDistribution) {
  constexpr int kDraws = 3000;
  std::vector<double> logits(300, -kInfinity);
  const std::map<double, double> live{{7, 2},     {8, 1.5}, {40, 1},  {41, 1},
                                      {170, 0.2}, {299, 0}, {100, -1}};
  for (const auto& [token, logit] : live) logits[static_cast<int>(token)] = logit;
  // Each keeps the logits from `least` up. A tie at the edge of top-k is kept whole.
  for (const auto& [sampling, least] :
       {std::pair<ops::Sampling, double>{{1.3}, -1}, {{0.7, 3}, 1}, {{1, 6, 0.9}, 0.2}}) {
    const std::vector<double> drawn = draws(logits, sampling, kDraws);
    double total = 0;
    for (const auto& [token, logit] : live)
      total += logit >= least ? std::exp(logit / sampling.temperature) : 0;
    double chi_squared = 0;
    int64_t kept = 0;
    for (const auto& [token, logit] : live) {
      if (logit < least) continue;
      const double expected = kDraws * std::exp(logit / sampling.temperature) / total;
      const int64_t seen = std::ranges::count(drawn, token);
      chi_squared += std::pow(static_cast<double>(seen) - expected, 2) / expected;
      kept += seen;
    }
    EXPECT_EQ(kept, kDraws);
    EXPECT_LT(chi_squared, 22.5);  // One in a thousand exceeds this at six degrees of freedom.
  }
}

TEST(OpsOnGpu, QwensEmbeddingFitsTheDefaultLimits) {
  REQUIRE_GPU();
  const KernelCase lookup{
      "embed", [](const llm::Backend& backend) {
        auto op = std::get<ops::Embed>(embed_case(5, 151936, 1024, DType::bf16).make(backend));
        EXPECT_EQ(op.table.size(), backend.device() ? 3U : 1U);
        op.tokens =
            backend.upload(tensor_of({5}, {65407, 65408, 65535, 65536, 151935}, DType::i32));
        op.length.reset();
        return op;
      }};
  EXPECT_EQ(
      kernel_error(lookup, *llm::gpu_backend(gpu::Device::open({.limits = gpu::Limits{}}))).get(),
      0);
}

TEST(OpsOnGpu, WeightsAndCachesBeyondOneBindingAreDivided) {
  REQUIRE_GPU();
  const auto backend =
      llm::gpu_backend(gpu::Device::open({.limits = gpu::Limits{.binding_bytes = 6000}}));
  EXPECT_LT(kernel_error(linear_case({1, 300, 64, DType::bf16, true, true, true}), *backend).get(),
            kKernelTolerance);
  EXPECT_LT(kernel_error(rope_case({2, 5, 32, 5, true, DType::f32}), *backend).get(),
            kKernelTolerance);
}

TEST(OpErrors, NameTheOperandAndTheNumbers) {
  Tensor x = filled({2, 4}, 1);
  Tensor out = filled({2, 3}, 0);
  const Tensor weight = filled({3, 4}, 1);
  Tensor ids = tensor_of({2}, {0, 3}, DType::i32);
  Tensor logits = filled({4}, kNan);
  EXPECT_ERROR(ops::run(ops::Linear{out.view(), x.view(), {weight.view().slice(1, 0, 3)}}),
               "weight has shape [3, 3], but must be [3, 4]");
  EXPECT_ERROR(ops::run(ops::Linear{out.view(), x.view(), {}}), "no parts");
  EXPECT_ERROR(ops::run(ops::Add{std::as_const(x).view(), filled({2, 4}, 1).view()}), "read-only");
  EXPECT_ERROR(ops::run(ops::Add{x.view(), x.view()}), "out overlaps x");
  EXPECT_ERROR(ops::run(ops::Add{x.view(), filled({2, 4}, 1, DType::f16).view()}), "x is f16");
  EXPECT_ERROR(ops::run(ops::Add{x.view(), filled({4, 2}, 1).view().transpose(0, 1)}),
               "contiguous rows");
  EXPECT_ERROR(ops::run(ops::Embed{x.view(), {weight.view()}, ids.view()}),
               "token 3 at position 1");
  EXPECT_ERROR(ops::run(ops::Embed{x.view(), {weight.view()}, ids.view().slice(0, 0, 1)}),
               "position 1 is outside 0 to 0");
  EXPECT_ERROR(ops::run(ops::Sample{ids.view(), logits.view()}), "NaN");
  EXPECT_ERROR(ops::run(ops::Sample{ids.view(), logits.view(), {.top_p = 1.5}}), "top_p is 1.5");
}

}  // namespace
}  // namespace flashmoon::test

// Random problems against the oracle, and ONNX's conformance cases.
#include "backends.h"
#include "core/message.h"
#include "io/safetensors.h"
#include "random_problem.h"

namespace flashmoon::test {
namespace {

constexpr double kTolerance = 1e-5;

/// Keeps the worst f32 error in the test's report, for docs/verification.md.
void record_worst(double error) { testing::Test::RecordProperty("worst_error", to_string(error)); }

TEST_P(AttentionTest, MatchesTheOracleOnRandomProblems) {
  // Nearly every GPU problem compiles a shader, so the variants share the seeds out.
  const bool decode = GetParam().kernel == attn::Tuning::Kernel::decode;
  const int count = (on_software_gpu() ? 8 : on_gpu() ? 40 : 300) * sweep_factor();
  const int first = on_gpu() ? 1000 * (1 + decode + 2 * GetParam().default_limits) : 0;
  double worst = 0;
  for (int seed = first; seed < first + count; ++seed) {
    const RandomProblem p(seed, seed % 2 == 0 ? Batching::plain : Batching::any);
    SCOPED_TRACE(concat("seed ", seed, ": q ", p.q.shape, ", v ", p.v.shape));
    run_into(p.out, p.q, p.k, p.v, p.options, p.splits);

    AttentionOptions options = p.options;
    Tensor lse(DType::f64, {p.q.shape[0], p.q.shape[1], p.q.shape[2]});
    options.lse = lse;
    const double error =
        max_error(p.out, reference::attention(p.q, p.k, p.v, options), last_place(p.out.dtype));
    EXPECT_LT(error, kTolerance);
    worst = std::max(worst, error);
    if (p.options.lse) {
      EXPECT_LT(max_error(*p.options.lse, lse), kTolerance);
    }
    EXPECT_TRUE(p.wrote_only_out());
  }
  record_worst(worst);
}

TEST_P(AttentionTest, TakesWideRowsOfEightBits) {
  for (const auto& [depth, value_depth, blocks] :
       {std::tuple{64, 64, 1}, {96, 160, 2}, {72, 16, 1}}) {
    SCOPED_TRACE(depth);
    const auto levels = [](int64_t width) {
      return convert(random_tensor(DType::f32, {1, 1, 150, width}, width, 50), DType::i8);
    };
    const Tensor q = random_tensor(DType::f32, {1, 3, 2, depth}, 1);
    const Tensor k = levels(depth);
    const Tensor v = levels(value_depth);
    const Tensor scales = random_tensor(DType::f16, {1, 1, 150, blocks}, 2, 0.02F);
    const AttentionOptions options{.causal = true, .k_scales = scales, .v_scales = scales};
    EXPECT_LT(max_error(run(q, k, v, options).out, reference::attention(q, k, v, options)),
              kTolerance);
  }
}

TEST_P(AttentionTest, TakesVeryWideHeads) {
  for (const auto& [depth, value_depth] : {std::pair{1024, 1024}, {1023, 7}, {5, 1500}}) {
    const Tensor q = random_tensor(DType::f32, {1, 2, 9, depth}, 1);
    const Tensor k = random_tensor(DType::f32, {1, 1, 70, depth}, 2);
    const Tensor v = random_tensor(DType::f32, {1, 1, 70, value_depth}, 3);
    EXPECT_LT(max_error(run(q, k, v, {.causal = true}).out,
                        reference::attention(q, k, v, {.causal = true})),
              kTolerance);
  }
}

TEST_P(AttentionTest, TileHintsChangeOnlyRoundingAndRunsRepeatExactly) {
  const Tensor q = random_tensor(DType::f32, {1, 1, 150, 64}, 1);
  const Tensor k = random_tensor(DType::f32, {1, 1, 4096, 64}, 2);
  const Tensor v = random_tensor(DType::f32, {1, 1, 4096, 64}, 3);
  const Tensor plain = run(q, k, v, {.causal = true}).out;
  EXPECT_LT(max_error(plain, reference::attention(q, k, v, {.causal = true})), kTolerance);
  EXPECT_TRUE(std::ranges::equal(plain.bytes(), run(q, k, v, {.causal = true}).out.bytes()));
  double worst = 0;
  for (const int rows : {1, 64, 100'000}) {
    for (const int keys : {1, 64, 100'000}) {
      if (on_software_gpu() && sweep_factor() == 1 && rows != keys) continue;
      const AttentionOptions hinted{.causal = true, .block_rows = rows, .block_cols = keys};
      const double error = max_error(run(q, k, v, hinted).out, plain);
      EXPECT_LT(error, 6e-6) << rows << " x " << keys;
      worst = std::max(worst, error);
    }
  }
  record_worst(worst);
}

TEST_P(AttentionTest, PassesOnnxConformance) {
  const char* folder = std::getenv("FLASHMOON_CONFORMANCE");
  if (folder == nullptr) GTEST_SKIP() << "FLASHMOON_CONFORMANCE is not set";
  int count = 0;
  double worst = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(std::filesystem::path(folder) / "onnx-attention")) {
    if (entry.path().extension() != ".safetensors") continue;
    const bool is_sampled = std::hash<std::string>()(entry.path().filename().string()) % 5 == 0;
    if (on_software_gpu() && sweep_factor() == 1 && !is_sampled) continue;
    const io::SafetensorsFile file(entry.path());
    const auto& metadata = file.header().metadata();
    AttentionOptions options{.mask = file.find("mask"), .kv_lengths = file.find("kv_lengths")};
    options.causal = metadata.contains("causal") && metadata.at("causal") == "true";
    if (metadata.contains("scale")) options.scale = std::stod(metadata.at("scale"));
    if (metadata.contains("softcap")) options.softcap = std::stod(metadata.at("softcap"));
    const TensorView q = file.at("q");
    const double tolerance = q.dtype == DType::f32 ? 1e-6 : 1e-3;
    const double error =
        max_error(run(q, file.at("k"), file.at("v"), options).out, file.at("expected"));
    EXPECT_LE(error, tolerance) << entry.path();
    EXPECT_LE(max_error(reference::attention(q, file.at("k"), file.at("v"), options),
                        file.at("expected")),
              tolerance)
        << entry.path();
    if (q.dtype == DType::f32) worst = std::max(worst, error);
    ++count;
  }
  EXPECT_GT(count, 0);
  record_worst(worst);
}

}  // namespace
}  // namespace flashmoon::test

// Which weights dropout keeps. The random problems hold every kernel to the oracle's.
#include <numeric>

#include "core/layout.h"
#include "flashmoon/attention.h"
#include "support/support.h"

namespace flashmoon::test {
namespace {

constexpr int64_t kKeys = 128;

/// [4, 4, 128, kKeys] of 0 or 1. With equal scores and the identity for V, the output is the
/// weights.
std::vector<double> kept_by(const AttentionOptions& options) {
  Tensor identity(DType::f32, {kKeys, kKeys});
  for (int64_t key = 0; key < kKeys; ++key) identity.values<float>()[key * (kKeys + 1)] = 1;
  const Tensor zeros(DType::f32, {4, 4, kKeys, 1});
  std::vector<double> weights =
      values_of(attention(zeros, zeros, broadcast(identity.view(), {4, 4, kKeys, kKeys}), options));
  for (double& weight : weights)
    weight = std::round(weight * kKeys * (1 - options.dropout) * 1000) / 1000;
  return weights;
}

/// In standard deviations, how far their correlation is from 0.
double dependence(std::span<const double> a, std::span<const double> b, double chance) {
  const auto count = static_cast<double>(b.size());
  const auto product = [&](double x, double y) { return (x - chance) * (y - chance); };
  const double sum = std::inner_product(b.begin(), b.end(), a.begin(), 0.0, std::plus(), product);
  return std::abs(sum) / (chance * (1 - chance) * std::sqrt(count));
}

TEST(Dropout, KeepsItsShareOfTheWeightsAndScalesThem) {
  for (const double rate : {0.01, 0.3, 0.9}) {
    const std::vector<double> kept = kept_by({.dropout = rate, .seed = 0});
    const auto count = static_cast<double>(kept.size());
    EXPECT_THAT(kept, testing::Each(testing::AnyOf(0, 1)));
    EXPECT_NEAR(std::reduce(kept.begin(), kept.end()), count * (1 - rate),
                4 * std::sqrt(count * rate * (1 - rate)));
  }
}

TEST(Dropout, IsIndependentOfNeighboursOnEachAxisAndOfOtherSeedsAndSteps) {
  const std::vector<double> kept = kept_by({.dropout = 0.5, .seed = 1});
  for (const int64_t shift :
       {int64_t{1}, int64_t{2}, kKeys, kKeys + 1, kKeys * kKeys, 4 * kKeys * kKeys}) {
    EXPECT_LT(dependence(kept, std::span(kept).subspan(shift), 0.5), 4) << shift;
  }
  const Tensor step = filled({1}, 1, DType::i64);
  EXPECT_LT(dependence(kept, kept_by({.dropout = 0.5, .seed = 2}), 0.5), 4);
  EXPECT_LT(dependence(kept, kept_by({.dropout = 0.5, .seed = 1 + (1ULL << 32)}), 0.5), 4);
  EXPECT_LT(dependence(kept, kept_by({.dropout = 0.5, .seed = 1, .step = step}), 0.5), 4);
  EXPECT_EQ(kept, kept_by({.threads = 1, .dropout = 0.5, .seed = 1}));
}

TEST(Dropout, OfEveryWeightGivesZerosAndLeavesTheLse) {
  const Tensor x = random_tensor(DType::f32, {1, 1, 5, 4}, 1);
  std::array lses{Tensor(DType::f32, {1, 1, 5}), Tensor(DType::f32, {1, 1, 5})};
  attention(x, x, x, {.lse = lses[0]});
  EXPECT_THAT(values_of(attention(x, x, x, {.lse = lses[1], .dropout = 1, .seed = 1})),
              testing::Each(0));
  EXPECT_LT(max_error(lses[1], lses[0]), 1e-6);
}

}  // namespace
}  // namespace flashmoon::test

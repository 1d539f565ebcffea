// Sampling for many rows, each by its own rule, and the ops on rows of several sequences.
#include "fixture.h"

namespace flashmoon::test {
namespace {

using testing::ElementsAre;

Operand words_on(const llm::Backend& backend, const auto& items, int64_t rows) {
  const int64_t words = std::ssize(std::as_bytes(std::span(items))) / 4;
  return backend.upload({items.data(), DType::i32, {rows, words / rows}});
}

TEST_P(Ops, EachRowIsSampledAndReportedAsByTheOracle) {
  for (const int64_t vocabulary : {7, 5003}) {
    const auto make = [=](const llm::Backend& backend) {
      const std::vector<ops::Sampling> samplings{{},
                                                 {0.7, 20, 0.9, 1.3, 1},
                                                 {1.5, 0, 1, 1, 2, 0.3},
                                                 {0, 0, 1, 1, 0, 0, 2, 1.5},
                                                 {1, 0, 1, 2, 3, 0, -1, -0.5},
                                                 {},
                                                 {}};
      const int64_t rows = std::ssize(samplings);
      Tensor logits = random_tensor(DType::f32, {rows, vocabulary}, 1, 3);
      std::vector<ops::SampleRule> rules;
      std::vector<std::int32_t> tokens;
      std::vector<ops::Bias> biases;
      for (int row = 0; row < rows; ++row) {
        const std::span<float> own = logits.values<float>().subspan(row * vocabulary, vocabulary);
        const auto best = static_cast<std::int32_t>(std::ranges::max_element(own) - own.begin());
        const auto other = [&](int step) {
          return static_cast<std::int32_t>((best + step) % vocabulary);
        };
        own[other(1)] = own[best];
        own[other(2)] = -std::numeric_limits<float>::infinity();
        tokens.insert(tokens.end(), {other(1), best, other(3), best, best, other(4), 0, 0});
        biases.insert(biases.end(), {{other(5), 4}, {best, -0.5F}});
        ops::SampleRule& rule = rules.emplace_back(ops::SampleRule::of(samplings[row]));
        rule.history = row == 6 ? -1 : row;
        rule.position = row == 5 ? 5 : 6;
        rule.is_given = row == 5 ? 1 : 0;
        rule.reply_start = 2;
        rule.biases = row % 3;
        rule.alternatives = row == 0 ? 6 : row;
        rule.mask = row % 3 - 1;
      }
      std::vector<std::uint32_t> masks(2 * ops::mask_words(vocabulary));
      for (std::uint32_t bits = 0x2d; std::uint32_t& word : masks) word = bits *= 0x9e3779b1;
      return ops::SampleRows{.tokens = words_on(backend, tokens, rows),
                             .logits = backend.upload(logits),
                             .rules = words_on(backend, rules, rows),
                             .report = backend.alloc(backend.activation_type(), {rows, 14}),
                             .biases = words_on(backend, biases, rows),
                             .masks = words_on(backend, masks, 2)};
    };
    check({concat("sample rows ", vocabulary), make});
  }
}

TEST_P(Ops, PenaltiesCountTheReplyAndMinPCutsTheTail) {
  const auto chosen = [&](const ops::Sampling& sampling) {
    const Operand tokens = given({5}, {0, 1, 1, 2, 0}, DType::i32);
    run(ops::Sample{.tokens = tokens,
                    .logits = given({4}, {1, 3, 2.5, 0}),
                    .sampling = sampling,
                    .length = given({1}, {4}, DType::i32),
                    .reply_start = 1});
    return read(tokens)[4];
  };
  EXPECT_EQ(chosen({.presence_penalty = 1.5}), 1);
  EXPECT_EQ(chosen({.presence_penalty = 2.5}), 0);
  EXPECT_EQ(chosen({.frequency_penalty = 0.75}), 2);
  // e^-1 is 0.37, and e^-2 is 0.14.
  const std::vector<double> drawn = draws({2, 1, 0}, {.temperature = 1, .min_p = 0.2}, 100);
  EXPECT_THAT(drawn, testing::AllOf(testing::Contains(1), testing::Not(testing::Contains(2))));
}

TEST_P(Ops, RowsMayHaveTheirOwnPositionsAndPlacesInTheCache) {
  const Operand positions = given({2}, {1, 0}, DType::i32);
  const Operand embedded = given({2, 1}, {0, 0});
  run(ops::Embed{
      embedded, {given({3, 1}, {10, 20, 30})}, given({2}, {2, 0}, DType::i32), {}, positions});
  EXPECT_THAT(read(embedded), ElementsAre(10, 30));

  // Position 1 is a quarter turn.
  const ops::Rope::Cache cache{on().alloc(DType::f32, {1, 3, 2}),
                               on().alloc(DType::f32, {1, 3, 2})};
  run(ops::Rope{on().alloc(DType::f32, {2, 1, 2}),
                given({2, 3, 2}, {0, 0, 1, 2, 3, 4, 0, 0, 5, 6, 7, 8}),
                given({2, 2}, {1, 0, 0, 1}),
                {},
                {},
                cache,
                positions,
                given({2}, {0, 2}, DType::i32)});
  EXPECT_THAT(read(cache.keys), ElementsAre(-2, 1, 0, 0, 5, 6));
  EXPECT_THAT(read(cache.values), ElementsAre(3, 4, 0, 0, 7, 8));
}

}  // namespace
}  // namespace flashmoon::test

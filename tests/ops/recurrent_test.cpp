// The gated delta rule. Each set of head sizes costs a GPU four shaders, so tests share them.
#include "fixture.h"

namespace flashmoon::test {
namespace {

using Indices = std::vector<std::int32_t>;

/// With an odd number of value heads, the projection's rows are not whole quads.
const DeltaShape kOddHeads{
    .key_heads = 3, .value_heads = 9, .key_depth = 20, .value_depth = 36, .taps = 8};
const DeltaShape kRealHeads{.key_heads = 2, .value_heads = 4, .tiled_heads = true};

DeltaShape with_lengths(DeltaShape shape, Indices lengths) {
  shape.lengths = std::move(lengths);
  return shape;
}

void set(const llm::Backend& on, const Operand& operand, const Indices& values) {
  on.write(operand, {values.data(), {std::ssize(values)}});
}

/// `rows` saves, which are -1 but for the given pairs of a row and a state.
Indices saves_at(int rows, const std::vector<std::pair<int, int>>& saved) {
  Indices saves(rows, -1);
  for (const auto& [row, state] : saved) saves[row] = state;
  return saves;
}

KernelCase changed_delta(const DeltaShape& shape, int spare, const auto& change) {
  return {delta_case(shape).name, [=](const llm::Backend& on) {
            ops::GatedDelta op = random_delta(on, shape, spare);
            change(on, op);
            return op;
          }};
}

TEST_P(Ops, DeltaSequencesLoadAndSaveWhereTheyAreTold) {
  for (const DeltaShape& heads : {kOddHeads, kRealHeads}) {
    check(changed_delta(with_lengths(heads, {70, 0, 1, 5, 2, 41}), 7,
                        [](const llm::Backend& on, auto& op) {
                          // The last three rows are padding.
                          set(on, *op.rows.offsets, {0, 70, 70, 71, 76, 78, 116});
                          set(on, op.rows.loads, {0, 3, -1, 3, 4, 4});
                          // A prompt with snapshots; a new sequence; a draft that starts by
                          // replacing its state; and two sequences that share theirs, of which one
                          // ends without saving.
                          set(on, op.rows.saves,
                              saves_at(119, {{0, 1},
                                             {34, 2},
                                             {69, 0},
                                             {70, 5},
                                             {71, 3},
                                             {72, 6},
                                             {73, 7},
                                             {74, 8},
                                             {75, 9},
                                             {77, 10},
                                             {87, 11},
                                             {117, 12}}));
                        }));
  }
}

TEST_P(Ops, DeltaRowsWithoutOffsetsAreSequences) {
  for (const DeltaShape& heads : {kOddHeads, kRealHeads}) {
    check(
        changed_delta(with_lengths(heads, Indices(5, 1)), 0, [](const llm::Backend& on, auto& op) {
          set(on, op.rows.loads, {0, -1, 2, 2, -1});
          set(on, op.rows.saves, {0, 1, 3, -1, -1});
        }));
  }
}

TEST_P(Ops, DeltaStaysAccurateUnderAnyDecay) {
  for (const float rate : {0.0F, 1e-3F, 300.0F, 1e30F}) {
    for (const Indices& lengths : {Indices{rate < 1 ? 1000 : 50}, Indices(5, 1)}) {
      DeltaShape shape = with_lengths(kOddHeads, lengths);
      shape.rate = rate;
      check(delta_case(shape));
    }
  }
}

TEST_P(Ops, DeltaTakesTheLargestAndSmallestHeads) {
  check(delta_case({{1, 1}, 1, 1, 256, 256, 2}));
  if (on_gpu() && sweep_factor() == 1) return;
  for (const Indices& lengths : {Indices{1, 1}, Indices{21}}) {
    check(delta_case({lengths, 2, 32, 128, 128}));
    check(delta_case({lengths, 1, 2, 4, 4, 2}));
    check(delta_case({lengths, 1, 2, 4, 252, 3}));
    check(delta_case({lengths, 1, 2, 252, 4, 5}));
  }
}

TEST_P(Ops, DeltaIndicesOutOfRangeAreRefusedOrHarmless) {
  const auto run_with = [&](const Indices& offsets, const Indices& loads, const Indices& saves) {
    const ops::GatedDelta op = random_delta(on(), with_lengths(kOddHeads, {2, 1}));
    const std::array before{read(op.states), read(op.tails)};
    set(on(), *op.rows.offsets, offsets);
    set(on(), op.rows.loads, loads);
    set(on(), op.rows.saves, saves);
    run(op);
    return before == std::array{read(op.states), read(op.tails)};
  };
  if (on_gpu()) {
    EXPECT_TRUE(run_with({0, 2, 3}, {2, -7}, {2, INT32_MAX, -2}));
    EXPECT_TRUE(run_with({2, -5, INT32_MAX}, {0, 1}, {-1, -1, -1}));
    return;
  }
  EXPECT_ERROR(run_with({0, 2, 4}, {0, 1}, {-1, 0, 1}), "sequence 1 has rows 2 to 4");
  EXPECT_ERROR(run_with({0, 2, 3}, {0, 2}, {-1, 0, 1}), "state 2 is outside -1 to 1");
  EXPECT_ERROR(run_with({0, 2, 3}, {0, 1}, {0, 0, 1}), "state 0 is saved twice");
  EXPECT_ERROR(run_with({0, 2, 3}, {0, 0}, {-1, 0, 1}), "loads state 0, which sequence 0 saves");
}

TEST_P(Ops, DeltaRefusesSizesThatItCannotRun) {
  EXPECT_ERROR(run(random_delta(on(), {{1}, 2, 3, 8, 8})), "3 value heads cannot share 2");
  EXPECT_ERROR(run(random_delta(on(), {{1}, 1, 1, 6, 8})), "a head's size is 6");
  EXPECT_ERROR(run(random_delta(on(), {{1}, 1, 1, 8, 260})), "a head's size is 260");
  EXPECT_ERROR(run(random_delta(on(), {{1}, 1, 1, 8, 8, 9})), "has 9 taps");
}

}  // namespace
}  // namespace flashmoon::test

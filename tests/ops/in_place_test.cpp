// The small ops that only some families have.
#include "fixture.h"

namespace flashmoon::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

TEST_P(Ops, InPlaceOpsTakeOddSizes) {
  check(add_normed_case(3, 1157));
  check(norm_heads_case(3, 2, 6));
  check(gate_case(3, 1157, ops::Gate::Curve::sigmoid));
  check(gate_case(3, 1157, ops::Gate::Curve::gelu_tanh));
  check(scale_case(3, 1157, 5));
}

TEST_P(Ops, GatesAndCapsSaturate) {
  const Operand gated = given({1, 3}, {-2, -2, -2});
  run(ops::Gate{gated, given({1, 3}, {1e30, -1e30, 0})});
  EXPECT_THAT(read(gated), ElementsAre(-2, DoubleNear(0, 1e-30), -1));

  const Operand capped = given({1, 5}, {1e30, -kInfinity, 1e-9, 0, kNan});
  run(ops::Scale{capped, 2, 30});
  EXPECT_THAT(read(capped), ElementsAre(DoubleNear(30, 1e-5), DoubleNear(-30, 1e-5),
                                        DoubleNear(2e-9, 1e-14), 0, testing::IsNan()));
}

}  // namespace
}  // namespace flashmoon::test

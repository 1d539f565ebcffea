// Attention with dropout, and the gradients of a loss through it.
#include <flashmoon/attention_backward.h>

#include "common.h"

int main() try {
  using namespace flashmoon;
  const Tensor q = random_tensor({1, 4, 100, 32}, 1);
  const Tensor k = random_tensor({1, 2, 100, 32}, 2);
  const Tensor v = random_tensor({1, 2, 100, 32}, 3);

  // Both passes take the same options, and so drop the same weights.
  Tensor lse(DType::f32, {1, 4, 100});
  const AttentionOptions options{.causal = true, .lse = lse, .dropout = 0.1, .seed = 42};
  const Tensor out = attention(q, k, v, options);

  // The loss is half the sum of the squares of `out`, so `out` is also its gradient.
  const BackwardInputs inputs{.q = q, .k = k, .v = v, .out = out, .lse = lse, .dout = out};
  const Gradients gradients = attention_backward(inputs, options);

  const Gradients expected = reference::attention_backward(inputs, options);
  const bool is_right = matches("dq", gradients.dq, expected.dq) &&
                        matches("dk", gradients.dk, expected.dk) &&
                        matches("dv", gradients.dv, expected.dv);
  return is_right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

// The README's example, with inputs and a check around it.
#include <flashmoon/gpu_attention.h>

#include "common.h"

int main() try {
  const flashmoon::Tensor q = random_tensor({1, 8, 128, 64}, 1);
  const flashmoon::Tensor k = random_tensor({1, 2, 128, 64}, 2);
  const flashmoon::Tensor v = random_tensor({1, 2, 128, 64}, 3);

  // q [B,H,Sq,D], k [B,HKV,Skv,D], v [B,HKV,Skv,DV]: strided views of f32, f16 or bf16
  auto out = flashmoon::attention(q, k, v, {.causal = true});

  auto gpu = flashmoon::gpu::Device::open();
  auto same = flashmoon::attention(gpu, q, k, v, {.causal = true});

  const flashmoon::Tensor expected = flashmoon::reference::attention(q, k, v, {.causal = true});
  return matches("CPU", out, expected) && matches("GPU", same, expected) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

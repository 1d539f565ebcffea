// Every way of computing attention, for tests that must hold on all of them.
#pragma once

#include "attention/problem.h"
#include "support/support.h"

namespace flashmoon::test {

struct Backend {
  std::string name;
  /// A Highway target, or 0 for the GPU.
  int64_t simd_target = 0;
  /// On the GPU: all that the adapter has, or only what WebGPU guarantees.
  bool default_limits = false;
  attn::Tuning::Kernel kernel = attn::Tuning::Kernel::automatic;
};

void PrintTo(const Backend& backend, std::ostream* stream);  // NOLINT: GoogleTest's name

std::vector<Backend> all_machines();
/// Each of those with each forward kernel.
std::vector<Backend> all_backends();

class AttentionTest : public testing::TestWithParam<Backend> {
 protected:
  struct Result {
    Tensor out;
    Tensor lse;
  };

  void SetUp() override;
  void TearDown() override;

  static bool on_gpu() { return GetParam().simd_target == 0; }
  static const gpu::Device& device();
  static bool on_software_gpu() {
    return on_gpu() && device().info().kind == gpu::AdapterKind::software;
  }
  static void run_into(const MutableTensorView& out, const TensorView& q, const TensorView& k,
                       const TensorView& v, const AttentionOptions& options, int64_t splits = 0);
  static Result run(const TensorView& q, const TensorView& k, const TensorView& v,
                    AttentionOptions options = {}, int64_t splits = 0);
};

}  // namespace flashmoon::test

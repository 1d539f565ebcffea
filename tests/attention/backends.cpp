#include "backends.h"

#include <hwy/targets.h>

#include "attention/cpu/kernels.h"
#include "attention/gpu/plan.h"

namespace flashmoon::test {

void PrintTo(const Backend& backend, std::ostream* stream) {  // NOLINT: GoogleTest's name
  *stream << backend.name;
}

std::vector<Backend> all_machines() {
  std::vector<Backend> machines;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    machines.push_back({hwy::TargetName(target), target});
  }
  machines.push_back({"gpu"});
  machines.push_back({"gpu_default_limits", 0, true});
  return machines;
}

std::vector<Backend> all_backends() {
  std::vector<Backend> backends;
  for (const Backend& machine : all_machines()) {
    for (const bool decode : {false, true}) {
      Backend& backend = backends.emplace_back(machine);
      backend.name += decode ? "_decode" : "_prefill";
      backend.kernel = decode ? attn::Tuning::Kernel::decode : attn::Tuning::Kernel::prefill;
    }
  }
  return backends;
}

void AttentionTest::SetUp() {
  hwy::SetSupportedTargetsForTest(GetParam().simd_target);
  if (on_gpu()) {
    REQUIRE_GPU();
  }
}

void AttentionTest::TearDown() { hwy::SetSupportedTargetsForTest(0); }

const gpu::Device& AttentionTest::device() {
  // Never closed: a driver may be gone by the time that static objects are destroyed.
  static const auto* const devices =
      new std::array{gpu::Device::open(), gpu::Device::open({.limits = gpu::Limits{}})};
  return (*devices)[GetParam().default_limits ? 1 : 0];
}

void AttentionTest::run_into(const MutableTensorView& out, const TensorView& q, const TensorView& k,
                             const TensorView& v, const AttentionOptions& options, int64_t splits) {
  attn::HostCall call = attn::validate_on_host(out, q, k, v, options);
  // A test that leaves the choice open holds 16-bit tensors to f32's accuracy too.
  if (options.precision == Precision::automatic) call.precision = Precision::exact;
  const attn::Tuning tuning{GetParam().kernel, splits};
  if (!on_gpu()) {
    attn::run_on_cpu(call, tuning);
    return;
  }
  attn::run_on_gpu(device(), call, tuning).get();
}

AttentionTest::Result AttentionTest::run(const TensorView& q, const TensorView& k,
                                         const TensorView& v, AttentionOptions options,
                                         int64_t splits) {
  const Shape shape = attn::output_shape(q, k, v);
  Result result{filled(shape, kNan, q.dtype), filled({shape[0], shape[1], shape[2]}, kNan)};
  options.lse = result.lse;
  run_into(result.out, q, k, v, options, splits);
  return result;
}

INSTANTIATE_TEST_SUITE_P(On, AttentionTest, testing::ValuesIn(all_backends()),
                         testing::PrintToStringParamName());

}  // namespace flashmoon::test

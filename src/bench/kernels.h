// Cases for the kernel library. Tests check them, and `flashmoon bench kernels` also times them.
#pragma once

#include "bench/measure.h"
#include "llm/backend.h"

namespace flashmoon::bench {

inline constexpr double kKernelTolerance = 1e-5;
/// For a CPU's products with quantized weights. Rounding to 16 bits moves an input evenly within
/// half a step of its block's largest / 32767. Where that is 4 and the products are unit-normal,
/// they move with a deviation of 4 / 32767 / sqrt(12) = 3.5e-5. This allows six of those, and twice
/// that again for a gate.
inline constexpr double kRoundedInputTolerance = 4e-4;

/// For fast products. Rounding both sides to f16 moves a unit-normal product with a deviation of
/// 2^-11 · 0.6 = 3e-4, and errors are measured against the largest, which is 3 or more.
inline constexpr double kFastTolerance = 1.5e-3;
/// A CPU rounds to bf16, which has three bits fewer.
inline constexpr double kFastCpuTolerance = 8 * kFastTolerance;

struct KernelCase {
  std::string name;
  /// Gives the same op with the same random inputs on any backend.
  std::function<ops::AnyOp(const llm::Backend&)> make;
  /// The least traffic and arithmetic that it needs; `flops` is 0 unless they are what bounds it.
  double bytes = 0;
  double flops = 0;
  double cpu_tolerance = kKernelTolerance;
  Precision precision = Precision::exact;

  double tolerance_on(const llm::Backend& backend) const {
    if (precision == Precision::fast) return backend.device() ? kFastTolerance : kFastCpuTolerance;
    return backend.device() ? kKernelTolerance : cpu_tolerance;
  }
};

struct LinearShape {
  int64_t tokens = 1;
  int64_t outputs = 1;
  int64_t inputs = 1;
  DType dtype = DType::bf16;
  bool bias = false;
  bool norm = false;
  bool gate = false;
  bool accumulate = false;
  Precision precision = Precision::automatic;
  ops::Activation activation = ops::Activation::silu;
  /// If not `dtype`.
  std::optional<DType> gate_dtype{};
};

struct RopeShape {
  int64_t tokens = 1;
  int64_t heads = 1;
  int64_t depth = 2;
  /// 0 for no cache.
  int64_t kv_heads = 0;
  bool norm = false;
  DType cache = DType::f16;
};

/// Of any quantized type, with values of about this deviation.
Tensor random_quantized(DType dtype, const Shape& shape, int seed, float deviation);

struct DeltaShape {
  /// The rows of each sequence. If all have one, the op gets no offsets.
  std::vector<std::int32_t> lengths{1};
  int64_t key_heads = 16;
  int64_t value_heads = 16;
  int64_t key_depth = 128;
  int64_t value_depth = 128;
  int64_t taps = 4;
  bool tiled_heads = false;
  /// Of the first head's decay. Each further one has a third of the one before, for eight heads.
  float rate = 16;
};

/// Sequence b goes on from state b, and saves there after its last row. `spare` states follow.
ops::GatedDelta random_delta(const llm::Backend& on, const DeltaShape& shape, int64_t spare = 0);

KernelCase delta_case(const DeltaShape& shape);
KernelCase linear_case(const LinearShape& shape);
KernelCase rope_case(const RopeShape& shape);
KernelCase embed_case(int64_t tokens, int64_t vocabulary, int64_t width, DType dtype);
KernelCase rms_norm_case(int64_t tokens, int64_t width, bool residual);
KernelCase silu_multiply_case(int64_t tokens, int64_t width);
KernelCase add_case(int64_t tokens, int64_t width);
KernelCase add_normed_case(int64_t tokens, int64_t width);
KernelCase norm_heads_case(int64_t tokens, int64_t heads, int64_t depth);
KernelCase gate_case(int64_t tokens, int64_t width, ops::Gate::Curve curve);
KernelCase scale_case(int64_t tokens, int64_t width, std::optional<double> cap);
KernelCase argmax_case(int64_t vocabulary);
KernelCase sample_case(int64_t vocabulary, const ops::Sampling& sampling);

/// In the sizes of Qwen3-0.6B, and of Qwen3.5-0.8B for the gated delta rule.
std::vector<KernelCase> kernel_suite(Precision precision = Precision::automatic);

std::shared_ptr<const llm::Backend> backend_for(const Target& target, int threads = 0);

/// The largest difference from the oracle, beyond a 16-bit output's last place. A float output's is
/// a share of its largest value, if that exceeds 1.
Async<double> kernel_error(const KernelCase& kernel, const llm::Backend& backend);

/// Rotates through more copies of the inputs than a cache holds.
Async<double> kernel_milliseconds(const KernelCase& kernel, const llm::Backend& backend);

}  // namespace flashmoon::bench

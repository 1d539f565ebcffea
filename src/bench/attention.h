// The attention benchmarks: their shapes, and timing one of them.
#pragma once

#include <string>
#include <vector>

#include "bench/measure.h"
#include "flashmoon/attention.h"

namespace flashmoon::bench {

struct Scenario {
  std::string name;
  int64_t batch = 1;
  int64_t heads = 1;
  int64_t kv_heads = 1;
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t depth = 1;
  int64_t value_depth = 1;
  bool causal = true;
  int block_rows = 0;
  int block_cols = 0;
};

struct Inputs {
  Tensor q, k, v;
};

Inputs random_inputs(const Scenario& s, DType dtype);

/// Ten scenarios, and three larger ones on a hardware GPU.
std::vector<Scenario> attention_suite(const Target& target);

enum class Sweep : std::uint8_t { length, head, tile };

std::vector<Scenario> attention_sweep(Sweep sweep);

struct Settings {
  Target target;
  DType dtype = DType::f32;
  int threads = 0;
  bool naive = true;
  Precision precision = Precision::automatic;
};

struct Measurement {
  double milliseconds = 0;
  /// The largest difference from the oracle on sampled rows.
  double error = 0;
};

struct AttentionResult {
  double flops = 0;
  Measurement flash;
  std::optional<Measurement> naive;
};

/// Throws if an output is further from the oracle than rounding explains.
Async<AttentionResult> measure_attention(const Scenario& scenario, const Settings& settings);

/// The same for any call. The settings supply its threads and precision.
Async<AttentionResult> measure_call(TensorView q, TensorView k, TensorView v,
                                    AttentionOptions options, const Settings& settings);

}  // namespace flashmoon::bench

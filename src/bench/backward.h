// Timing attention's backward pass.
#pragma once

#include "bench/attention.h"

namespace flashmoon::bench {

/// Its FLOPs are those of five products. Throws if sampled rows of the gradients are further from
/// their values in f64 than rounding explains.
AttentionResult measure_backward(const Scenario& s, const Settings& settings);

}  // namespace flashmoon::bench

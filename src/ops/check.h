// Validates ops, once, for every backend.
#pragma once

#include "ops/any_op.h"

namespace flashmoon::ops {

/// Shapes and dtypes, memory and overlap, and the lengths and token ids that the op will read.
void check_on_host(const AnyOp& op, bool allow_f64);

/// Shapes and dtypes, buffers and their bounds.
void check_on_device(const AnyOp& op, const gpu::Device& device);

/// The last part of `check_on_host`.
void check_contents(const AnyOp& op);

}  // namespace flashmoon::ops

// The inputs that attention's kernel reads a word at a time, and the dispatches that come before it
// to make some of them: the mask's summary, and a copy of the rest in one buffer if they are too
// many to bind.
#pragma once

#include "attention/gpu/batch.h"
#include "attention/gpu/plan.h"
#include "attention/gpu/tiling.h"

namespace flashmoon::attn {

ResidentBatch batch_of(const ResidentCall& call);

/// Adds sequence.wgsl and bounds.wgsl, with their parameters.
void add_bounds(gpu::Launch& launch, const ResidentCall& call);

/// The fewest bindings that they can be brought down to.
int64_t fewest_small_bindings(const ResidentCall& call);

/// Appends those dispatches, and binds the inputs in what is left of the launch's bindings. Also
/// adds skipping.wgsl, for these tiles.
void add_small_inputs(gpu::Plan& plan, gpu::Launch& launch, const ResidentCall& call,
                      const Tiling& tiling, bool finishes);

}  // namespace flashmoon::attn

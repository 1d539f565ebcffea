// Adds the WGSL that attention's kernels share to a launch, each part with its parameters.
#pragma once

#include "attention/gpu/batch.h"
#include "attention/gpu/plan.h"

namespace flashmoon::attn {

ResidentBatch batch_of(const ResidentCall& call);

/// sequence.wgsl and bounds.wgsl.
void add_bounds(gpu::Launch& launch, const ResidentCall& call);

void add_logits(gpu::Launch& launch, const Problem& problem);

/// But for the mask and the slopes.
void add_options(gpu::Launch& launch, const Problem& problem);

/// But for the step.
void add_dropout(gpu::Launch& launch, const Dropout& dropout);

/// The tile's product, and weighing.wgsl.
void add_weighing(gpu::Launch& launch, const gpu::ProductTile& tile);

}  // namespace flashmoon::attn

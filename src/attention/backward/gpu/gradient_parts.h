// Where the backward pass leaves gradients whose sums it has split, and the dispatch that adds
// them.
#pragma once

#include "attention/backward/gpu/backward_plan.h"

namespace flashmoon::attn {

class GradientParts {
 public:
  /// Gradients of one part need no sum, and those of none are zeros. If each part of dq has
  /// `part_keys` keys, a row has only those within its bounds.
  GradientParts(gpu::Plan& plan, const ResidentBackward& call, int64_t of_queries, int64_t of_keys,
                int64_t part_keys = 0);

  /// What the passes write.
  const gpu::GradientViews& targets() const { return targets_; }

  void append_sum() const;

 private:
  gpu::Plan& plan_;
  const ResidentBackward& call_;
  /// For dq, dk and dv, or nothing where the passes write the gradient itself.
  std::array<std::optional<int64_t>, 3> counts_;
  int64_t part_keys_;
  gpu::GradientViews targets_;
};

}  // namespace flashmoon::attn

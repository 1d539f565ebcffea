// What the backward pass finds out before its products, in the plan's scratch memory: see
// statistics.wgsl, and for the matrix kernel, extremes.wgsl.
#pragma once

#include "attention/backward/gpu/backward_plan.h"
#include "attention/gpu/small_inputs.h"

namespace flashmoon::attn {

class RowStatistics {
 public:
  /// Appends the dispatches that find them.
  RowStatistics(gpu::Plan& plan, const ResidentBackward& call, bool with_extremes);

  /// The most scratch memory that they take.
  static int64_t bytes_for(const ResidentBackward& call);

  /// Binds them and the call's small inputs, for a pass of backward_task.wgsl.
  void add_to(gpu::Launch& launch, bool with_extremes) const;

  void append_sinks_gradient(const gpu::TensorView& dsinks) const;

 private:
  void add_format(gpu::Launch& launch) const;
  /// For chunks.wgsl.
  gpu::Launch start_launch(std::string label) const;
  void append_statistics() const;
  void append_extremes() const;

  gpu::Plan& plan_;
  const ResidentBackward& call_;
  int64_t chunks_;
  SmallInputs small_;
  gpu::TensorView statistics_;
  std::optional<gpu::TensorView> extremes_;
};

}  // namespace flashmoon::attn

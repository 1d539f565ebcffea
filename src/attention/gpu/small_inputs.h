// The inputs that attention's kernels read a word at a time, and the dispatches that come first
// to make some of them: the mask's summary, and a copy of the rest in one buffer if they are too
// many to bind.
#pragma once

#include "attention/gpu/plan.h"

namespace flashmoon::attn {

/// The fewest bindings that they can be brought down to.
int64_t fewest_small_bindings(const ResidentCall& call);

class SmallInputs {
 public:
  using Tensors = std::initializer_list<gpu::NamedTensor>;

  /// Appends the dispatch that sums up a mask.
  SmallInputs(gpu::Plan& plan, const ResidentCall& call, bool wants_key_bits,
              int64_t spare_words = 0);

  /// The plan's scratch input. It opens with the spare words, which so take no binding of their
  /// own.
  gpu::Address memory() const;
  const std::optional<gpu::TensorView>& summary() const { return summary_; }

  /// Binds the batch's indices and these tensors, in what is left of the launch's bindings. If that
  /// is too few, all but the `fixed` ones are first copied to `room`, which it must not write.
  void bind(gpu::Launch& launch, Tensors movable, Tensors fixed,
            gpu::Scratch room = gpu::Scratch::input) const;

  /// Adds summary.wgsl.
  void add_summary_format(gpu::Launch& launch) const;
  /// Adds that and skipping.wgsl.
  void add_skipping(gpu::Launch& launch, int64_t tile_rows) const;

 private:
  gpu::Plan& plan_;
  const ResidentCall& call_;
  std::optional<gpu::TensorView> summary_;
  /// The spare words and the summary's; then the room for copies.
  int64_t words_;
  int64_t movable_words_ = 0;
};

}  // namespace flashmoon::attn

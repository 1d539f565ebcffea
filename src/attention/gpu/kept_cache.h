// A padded KV cache that is kept on a GPU, or else on the host, for callers whose own tensors are
// all on the host.
#pragma once

#include <mutex>

#include "attention/append.h"
#include "attention/gpu/plan.h"

namespace flashmoon::attn {

/// Dispatches that serve every call with the same signature, and the buffers for its inputs.
class Replay {
 public:
  using Inputs = std::vector<std::optional<gpu::TensorView>>;

  /// Copies the inputs to the device and submits the dispatches. If the inputs' layouts or the
  /// `scalars` have changed, it first has `prepare` make those anew.
  void run(const gpu::Device& device, std::initializer_list<std::optional<TensorView>> inputs,
           std::string scalars,
           const std::function<std::vector<gpu::Dispatch>(const Inputs&)>& prepare);

 private:
  std::string signature_;
  Inputs inputs_;
  std::vector<gpu::Dispatch> dispatches_;
};

class KeptCache {
 public:
  /// `keys` is [B,HKV,capacity,D]. A cache of i8 has an f32 scale for each row.
  KeptCache(std::optional<gpu::Device> device, const Layout& keys, int64_t value_depth);

  std::vector<std::int32_t> lengths() const;
  Shape output_shape(const Layout& q) const {
    return attn::output_shape(q, layouts_[0], layouts_[1]);
  }

  /// Of the options it takes `q_lengths` and `q_offsets`. If it throws, the lengths are unchanged.
  void append(const TensorView& k, const TensorView& v, const AppendOptions& options);

  /// Forgets each sequence's keys from this length on.
  void rewind(std::span<const int64_t> lengths);

  /// The cache supplies k, v, their lengths and their scales. A mask's Skv is the longest length.
  void attend(const MutableTensorView& out, const TensorView& q, AttentionOptions options);

 private:
  bool has_scales() const { return layouts_.size() > 2; }
  std::vector<std::int32_t> lengths_with(const TensorView& k, const TensorView& v,
                                         const AppendOptions& options) const;
  void attend_on_gpu(const gpu::Device& device, const HostCall& call);

  std::optional<gpu::Device> device_;
  /// The keys, the values, and any scales of each. They are in one of the two places.
  std::vector<Layout> layouts_;
  std::vector<Tensor> on_host_;
  std::vector<gpu::TensorView> on_device_;
  std::vector<std::int32_t> lengths_;
  Replay appending_, attending_;
  /// What `attending_` was prepared for.
  ResidentCall attended_{};
  mutable std::mutex mutex_;
};

}  // namespace flashmoon::attn

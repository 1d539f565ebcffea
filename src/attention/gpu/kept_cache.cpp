#include "attention/gpu/kept_cache.h"

#include <algorithm>
#include <bit>

#include "attention/cpu/kernels.h"
#include "core/message.h"

namespace flashmoon::attn {

void Replay::run(const gpu::Device& device, std::initializer_list<std::optional<TensorView>> inputs,
                 std::string scalars,
                 const std::function<std::vector<gpu::Dispatch>(const Inputs&)>& prepare) {
  std::string signature = std::move(scalars);
  for (const auto& input : inputs) {
    signature += input ? concat(input->dtype, input->shape, without_repeats(*input).shape) : "-";
  }
  // Should anything throw, the next call starts afresh.
  const bool is_new = std::exchange(signature_, "") != signature;
  if (is_new) inputs_.assign(inputs.size(), std::nullopt);
  for (std::size_t index = 0; const auto& input : inputs) {
    std::optional<gpu::TensorView>& buffer = inputs_[index++];
    if (!input) continue;
    const Tensor compact =
        convert(without_repeats(*input), input->dtype == DType::i64 ? DType::i32 : input->dtype);
    if (!buffer) buffer = broadcast(device.alloc(compact.dtype(), compact.shape()), input->shape);
    device.write(buffer->data, compact.bytes());
  }
  if (is_new) dispatches_ = prepare(inputs_);
  gpu::Pass pass;
  pass.dispatch(dispatches_);
  device.submit(pass);
  signature_ = std::move(signature);
}

KeptCache::KeptCache(std::optional<gpu::Device> device, const Layout& keys, int64_t value_depth)
    : device_(std::move(device)) {
  const auto like_keys = [&](DType dtype, int64_t depth) {
    return Layout(dtype, {keys.shape[0], keys.shape[1], keys.shape[2], depth});
  };
  layouts_ = {keys, like_keys(keys.dtype, value_depth)};
  if (keys.dtype == DType::i8) layouts_.resize(4, like_keys(DType::f32, 1));
  for (const Layout& layout : layouts_) {
    require(layout.elements() > 0 && layout.shape[2] <= kMaxExtent, "a KV cache of shape ",
            layout.shape, " must have sizes of at least 1, and a capacity of at most 2^29");
    if (device_) {
      on_device_.push_back(device_->alloc(layout.dtype, layout.shape));
    } else {
      on_host_.emplace_back(layout.dtype, layout.shape);
    }
  }
  lengths_.resize(keys.shape[0]);
}

std::vector<std::int32_t> KeptCache::lengths() const {
  const std::scoped_lock lock(mutex_);
  return lengths_;
}

std::vector<std::int32_t> KeptCache::lengths_with(const TensorView& k, const TensorView& v,
                                                  const AppendOptions& options) const {
  BasicAppendOptions<TensorView, Layout> rows{.q_lengths = options.q_lengths,
                                              .q_offsets = options.q_offsets};
  if (has_scales()) rows.k_scales = rows.v_scales = layouts_[2];
  const auto call = validate_append(layouts_[0], layouts_[1], k, v, rows);
  check_indices("append_kv", call, k, layouts_[0], call.size.sequences);
  std::vector<std::int32_t> lengths = lengths_;
  for (int64_t index = 0; std::int32_t& length : lengths) {
    const int64_t added = sequence_at(call, k, layouts_[0], index).queries;
    require(length + added <= call.size.keys, "append_kv: sequence ", index, " has ", length,
            " keys, and ", added, " more would exceed the capacity of ", call.size.keys);
    length += static_cast<std::int32_t>(added);
    ++index;
  }
  return lengths;
}

void KeptCache::append(const TensorView& k, const TensorView& v, const AppendOptions& options) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::int32_t> lengths = lengths_with(k, v, options);
  const TensorView given(lengths.data(), {std::ssize(lengths)});
  if (device_) {
    const auto prepare = [&, device = *device_](const Replay::Inputs& in) {
      gpu::AppendOptions resident{in[2], in[3], in[4]};
      if (has_scales())
        std::tie(resident.k_scales, resident.v_scales) = std::tie(on_device_[2], on_device_[3]);
      return gpu::prepare_append_kv(device, on_device_[0], on_device_[1], in[0].value(),
                                    in[1].value(), resident);
    };
    appending_.run(*device_, {k, v, given, options.q_lengths, options.q_offsets}, "", prepare);
  } else {
    AppendOptions own{given, options.q_lengths, options.q_offsets};
    if (has_scales())
      std::tie(own.k_scales, own.v_scales) = std::pair(on_host_[2].view(), on_host_[3].view());
    append_kv(on_host_[0], on_host_[1], k, v, own);
  }
  lengths_ = std::move(lengths);
}

void KeptCache::rewind(std::span<const int64_t> lengths) {
  const std::scoped_lock lock(mutex_);
  require(lengths.size() == lengths_.size(), "rewind: there are ", lengths.size(), " lengths for ",
          lengths_.size(), " sequences");
  for (std::size_t index = 0; index < lengths.size(); ++index) {
    require(lengths[index] >= 0 && lengths[index] <= lengths_[index], "rewind: the length ",
            lengths[index], " for sequence ", index, " is outside 0..", lengths_[index]);
  }
  std::ranges::copy(lengths, lengths_.begin());
}

void KeptCache::attend(const MutableTensorView& out, const TensorView& q,
                       AttentionOptions options) {
  require(options.dropout == 0, "attention: dropout is ", options.dropout,
          ", but a KVCache takes none");
  const std::scoped_lock lock(mutex_);
  // Otherwise Skv is the capacity, so that one preparation serves every length.
  const int64_t keys = options.mask ? std::ranges::max(lengths_) : layouts_[0].shape[2];
  const auto part = [&](std::size_t index) {
    const TensorView whole = device_ ? stand_in(layouts_[index]) : on_host_[index];
    return whole.slice(2, 0, keys);
  };
  options.kv_lengths = TensorView(lengths_.data(), {std::ssize(lengths_)});
  if (has_scales()) std::tie(options.k_scales, options.v_scales) = std::pair(part(2), part(3));
  const HostCall call = validate_on_host(out, q, part(0), part(1), options);
  if (out.elements() == 0) return;
  device_ ? attend_on_gpu(*device_, call) : run_on_cpu(call);
}

void KeptCache::attend_on_gpu(const gpu::Device& device, const HostCall& call) {
  const auto prepare = [&](const Replay::Inputs& in) {
    const auto part = [&](std::size_t index) { return on_device_[index].slice(2, 0, call.keys); };
    attended_ = {call,          {in[1], in[2], in[3]},
                 in[0].value(), part(0),
                 part(1),       device.alloc(call.out.dtype, call.out.shape),
                 in[4],         {},
                 in[5],         in[6]};
    if (call.lse) attended_.lse = device.alloc(DType::f32, call.lse->shape);
    if (has_scales())
      std::tie(attended_.k_scales, attended_.v_scales) = std::pair(part(2), part(3));
    gpu::Plan plan{device};
    append_attention(plan, attended_);
    return std::move(plan.dispatches);
  };
  const auto bits = [](double number) { return std::bit_cast<int64_t>(number); };
  std::string scalars = concat(call.out.dtype, call.lse ? " lse" : "");
  for (const int64_t scalar :
       {bits(call.scale), bits(call.softcap.value_or(0)), call.left, call.right,
        int64_t{call.block_rows}, int64_t{call.block_cols}, static_cast<int64_t>(call.precision)}) {
    scalars += concat(" ", scalar);
  }
  attending_.run(device,
                 {call.q, call.q_lengths, call.q_offsets, call.kv_lengths, call.sinks, call.mask,
                  call.alibi_slopes},
                 std::move(scalars), prepare);
  download_results(device, call, attended_).get();
}

}  // namespace flashmoon::attn

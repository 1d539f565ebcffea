#include "attention/gpu/transfer.h"

#include "gpu/waiting.h"

namespace flashmoon::attn {

int64_t upload_bytes(const TensorView& view) {
  return without_repeats(view).elements() * size_of(view.dtype);
}

gpu::TensorView upload(const gpu::Device& device, const TensorView& view) {
  return broadcast(device.upload(without_repeats(view)), view.shape);
}

Async<> download(const gpu::Device& device, const MutableTensorView& to,
                 const gpu::TensorView& from) {
  if (to.is_contiguous()) {
    const auto bytes = static_cast<std::size_t>(from.data.buffer.size());
    co_await gpu::read(device, from.data, std::span(static_cast<std::byte*>(to.data), bytes));
  } else {
    copy(to, co_await gpu::download(device, from));
  }
}

ResidentCall upload_options(const gpu::Device& device, const HostCall& call) {
  const auto floats = [&](const std::optional<TensorView>& view) {
    return view ? std::optional(upload(device, *view)) : std::nullopt;
  };
  const auto integers = [&](const std::optional<TensorView>& view) {
    return view ? std::optional(device.upload(convert(*view, DType::i32))) : std::nullopt;
  };
  std::optional<gpu::TensorView> step;
  if (call.step) {
    const auto bits = static_cast<std::int32_t>(load_integer(call.step->data, call.step->dtype));
    step = device.upload(TensorView(&bits, {1}));
  }
  return {call,
          {integers(call.q_lengths), integers(call.q_offsets), integers(call.kv_lengths),
           integers(call.kv_offsets)},
          {},
          {},
          {},
          {},
          floats(call.sinks),
          {},
          floats(call.mask),
          floats(call.alibi_slopes),
          {},
          {},
          step};
}

}  // namespace flashmoon::attn

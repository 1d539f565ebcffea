// GPU attention on host tensors: upload, compute, read back.
#include "attention/gpu/plan.h"
#include "attention/slices.h"
#include "gpu/waiting.h"

namespace flashmoon {
namespace attn {
namespace {

/// The tensor with each broadcast axis cut to one entry.
TensorView without_repeats(TensorView view) {
  for (int axis = 0; axis < view.shape.rank(); ++axis) {
    if (view.strides[axis] == 0) view.shape[axis] = std::min<int64_t>(view.shape[axis], 1);
  }
  return view;
}

int64_t upload_bytes(const TensorView& view) {
  return without_repeats(view).elements() * size_of(view.dtype);
}

gpu::TensorView upload(const gpu::Device& device, const TensorView& view) {
  const gpu::TensorView compact = device.upload(without_repeats(view));
  return {compact.data, view.dtype, view.shape, broadcast_strides(compact, view.shape)};
}

/// K or V. Keys from a batch entry's length on are not read, even to upload them.
gpu::TensorView upload_keys(const gpu::Device& device, const HostCall& call,
                            const TensorView& view) {
  if (!call.kv_lengths) return upload(device, view);
  Tensor used(view.dtype, view.shape);
  for (int64_t b = 0; b < call.batch; ++b) {
    const int64_t length = length_of(call, b);
    copy(used.view().slice(0, b, b + 1).slice(2, 0, length),
         view.slice(0, b, b + 1).slice(2, 0, length));
  }
  return device.upload(used);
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

/// A cache need not fit the GPU, only the part of it in use.
HostCall without_unused_keys(HostCall call) {
  int64_t longest = 0;
  for (int64_t b = 0; b < call.batch; ++b) longest = std::max(longest, length_of(call, b));
  call.keys = longest;
  call.k = call.k.slice(2, 0, longest);
  call.v = call.v.slice(2, 0, longest);
  if (call.mask) call.mask = call.mask->slice(3, 0, longest);
  return call;
}

}  // namespace

Async<> run_on_gpu(const gpu::Device& device, const HostCall& whole, const Tuning& tuning) {
  if (whole.out.elements() == 0) co_return;
  const HostCall call = without_unused_keys(whole);
  if (needs_halving(call, device.limits().buffer_bytes, upload_bytes)) {
    for (const HostCall& half : halves_of(call)) co_await run_on_gpu(device, half, tuning);
    co_return;
  }
  ResidentCall resident{call, upload(device, call.q), upload_keys(device, call, call.k),
                        upload_keys(device, call, call.v),
                        device.alloc(call.out.dtype, call.out.shape)};
  if (call.mask) resident.mask = upload(device, *call.mask);
  if (call.kv_lengths) resident.kv_lengths = device.upload(convert(*call.kv_lengths, DType::i32));
  if (call.sinks) resident.sinks = upload(device, *call.sinks);
  if (call.lse) resident.lse = device.alloc(DType::f32, call.lse->shape);

  if (could_use_matrix_units(device, call, tuning)) co_await check_matrix_units(device);
  gpu::Plan plan{device};
  append_attention(plan, resident, tuning);
  plan.submit();
  co_await download(device, call.out, resident.out);
  if (call.lse && resident.lse) co_await download(device, *call.lse, *resident.lse);
}

}  // namespace attn

void attention_into(const gpu::Device& device, const MutableTensorView& out, const TensorView& q,
                    const TensorView& k, const TensorView& v, const AttentionOptions& options) {
  attn::run_on_gpu(device, attn::validate_on_host(out, q, k, v, options)).get();
}

Tensor attention(const gpu::Device& device, const TensorView& q, const TensorView& k,
                 const TensorView& v, const AttentionOptions& options) {
  Tensor out(q.dtype, attn::output_shape(q, k, v));
  attention_into(device, out, q, k, v, options);
  return out;
}

}  // namespace flashmoon

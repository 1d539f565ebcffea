// GPU attention on host tensors: upload, compute, read back.
#include "attention/gpu/transfer.h"
#include "attention/slices.h"

namespace flashmoon {
namespace attn {
namespace {

/// The part of a cache that is in use. Nothing else is read, even to upload it, and a pool of pages
/// need not fit the GPU.
class UsedCache {
 public:
  explicit UsedCache(const HostCall& call) : call_(call) {
    if (!call.page_table) return;
    const std::span table =
        table_.emplace(DType::i32, call.page_table->shape).values<std::int32_t>();
    for_each_run(call, [&](const Sequence& sequence, const KeyRun& run) {
      const int64_t slot = sequence.index * table_->shape()[1] + run.keys.begin / call.k.shape[2];
      table[slot] = pages_.emplace(run.entry, pages_.size()).first->second;
    });
  }

  void upload_to(const gpu::Device& device, ResidentCall& resident) const {
    resident.k = upload_rows(device, call_.k);
    resident.v = upload_rows(device, call_.v);
    if (call_.k_scales) resident.k_scales = upload_rows(device, *call_.k_scales);
    if (call_.v_scales) resident.v_scales = upload_rows(device, *call_.v_scales);
    if (table_) resident.page_table = device.upload(*table_);
  }

  /// Of k, v or their scales.
  Shape shape_of(const TensorView& cache) const {
    Shape shape = cache.shape;
    if (table_) shape[0] = std::max<int64_t>(std::ssize(pages_), 1);
    return shape;
  }

 private:
  gpu::TensorView upload_rows(const gpu::Device& device, const TensorView& cache) const {
    if (call_.is_padded() && !call_.kv_lengths) return upload(device, cache);
    Tensor used(cache.dtype, shape_of(cache));
    for_each_run(call_, [&](const Sequence&, const KeyRun& run) {
      const KeyRun moved{run.keys, table_ ? pages_.at(run.entry) : run.entry, run.row};
      copy(moved.in(used.view()), run.in(cache));
    });
    return device.upload(used);
  }

  const HostCall& call_;
  std::optional<Tensor> table_;
  /// The new number of each page.
  std::map<int64_t, std::int32_t> pages_;
};

/// A padded cache need not fit the GPU, only its longest sequence.
HostCall without_unused_keys(HostCall call) {
  if (call.kv_offsets || call.page_table) return call;
  call.keys = 0;
  for (int64_t index = 0; index < call.batch; ++index) {
    call.keys = std::max(call.keys, sequence_at(call, index).keys);
  }
  call.k = call.k.slice(2, 0, call.keys);
  call.v = call.v.slice(2, 0, call.keys);
  if (call.k_scales) call.k_scales = call.k_scales->slice(2, 0, call.keys);
  if (call.v_scales) call.v_scales = call.v_scales->slice(2, 0, call.keys);
  if (call.mask) call.mask = call.mask->slice(3, 0, call.keys);
  return call;
}

bool is_too_large(HostCall call, const UsedCache& used, const gpu::Limits& limits) {
  for (TensorView* cache : {&call.k, &call.v}) cache->shape = used.shape_of(*cache);
  call.k_scales = call.v_scales = std::nullopt;
  return needs_halving(call, limits.buffer_bytes, upload_bytes);
}

}  // namespace

Async<> download_results(const gpu::Device& device, const HostCall& to, const ResidentCall& from) {
  co_await download(device, to.out, from.out);
  if (to.lse && from.lse) co_await download(device, *to.lse, *from.lse);
}

Async<> run_on_gpu(const gpu::Device& device, const HostCall& whole, const Tuning& tuning) {
  if (whole.out.elements() == 0) co_return;
  const HostCall call = without_unused_keys(whole);
  const UsedCache used(call);
  if (is_too_large(call, used, device.limits())) {
    for (const HostCall& half : halves_of(call)) co_await run_on_gpu(device, half, tuning);
    co_return;
  }
  ResidentCall resident = upload_options(device, call);
  resident.q = upload(device, call.q);
  resident.out = device.alloc(call.out.dtype, call.out.shape);
  if (call.lse) resident.lse = device.alloc(DType::f32, call.lse->shape);
  used.upload_to(device, resident);
  if (could_use_matrix_units(device, resident, tuning)) co_await check_matrix_units(device);
  gpu::Plan plan{device};
  append_attention(plan, resident, tuning);
  plan.submit();
  co_await download_results(device, call, resident);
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

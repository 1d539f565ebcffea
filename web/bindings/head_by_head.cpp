#include "head_by_head.h"

#include "attention/cpu/kernels.h"
#include "attention/slices.h"

namespace flashmoon::web {
namespace {

constexpr int64_t kMinHeadBytes = 64 << 10;
// With more rows than this, threads gain more from having all the heads to share out.
constexpr int64_t kMaxThreadedRows = 16;

ArrayTensor head_of(ArrayTensor tensor, int64_t batch, int64_t head, int64_t keys) {
  tensor.view = tensor.view.slice(0, batch, batch + 1).slice(1, head, head + 1).slice(2, 0, keys);
  return tensor;
}

/// False too if the heads are interleaved, since each would then span nearly all.
bool has_large_heads(const ArrayTensor& tensor) {
  const Shape& shape = tensor.view.shape;
  const int64_t head = byte_extent(head_of(tensor, 0, 0, shape[2]).view).size();
  return head >= kMinHeadBytes && head <= byte_extent(tensor.view).size() / (shape[0] * shape[1]);
}

void attend(attn::HostCall call, const ArrayTensor& k, const ArrayTensor& v) {
  HostTensors tensors;
  stage_cache(call, tensors, k, v);
  attn::run_on_cpu(call);
}

}  // namespace

void stage_cache(attn::HostCall& call, HostTensors& tensors, const ArrayTensor& k,
                 const ArrayTensor& v) {
  std::set<int64_t> pages;
  if (call.page_table) {
    attn::for_each_run(call,
                       [&](const auto&, const attn::KeyRun& run) { pages.insert(run.entry); });
  }
  call.k = call.page_table ? tensors.input_entries(k, pages) : tensors.input(k);
  call.v = call.page_table ? tensors.input_entries(v, pages) : tensors.input(v);
}

void attend_from_arrays(const attn::HostCall& call, const ArrayTensor& k, const ArrayTensor& v) {
  if (call.out.elements() == 0) return;
  const bool needs_all_heads = call.threads > 1 && call.packed_rows() > kMaxThreadedRows;
  if (needs_all_heads || !call.is_padded() || !has_large_heads(k) || !has_large_heads(v))
    return attend(call, k, v);

  for (int64_t batch = 0; batch < call.batch; ++batch) {
    const attn::HostCall entry = attn::slice_batch(call, {batch, batch + 1});
    const int64_t keys = attn::sequence_at(call, batch).keys;
    for (int64_t head = 0; head < call.kv_heads; ++head) {
      const Range heads{head * call.group(), (head + 1) * call.group()};
      attend(attn::slice_heads(entry, heads, {head, head + 1}), head_of(k, batch, head, keys),
             head_of(v, batch, head, keys));
    }
  }
}

}  // namespace flashmoon::web

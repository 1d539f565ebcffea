// Writes the gradients, from their sums.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/backward/cpu/gradients.cpp"
#include <hwy/foreach_target.h>

#include "attention/backward/cpu/deltas-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {
namespace {

/// Adds some floats of the further copies to those of the first, and returns them.
const float* summed(Copies sums, int64_t start, int64_t count) {
  float* const first = sums.first + start;
  for (int64_t copy = 1; copy < sums.count; ++copy) {
    for (int64_t i = 0; i < count; i += kLanes) {
      store(hn::Add(load(first + i), load(first + copy * sums.pitch + i)), first + i);
    }
  }
  return first;
}

/// A task's own scratch memory may hold the sums.
float* zeros(int64_t count) {
  const auto [memory] = cpu::helper_scratch(1)[0].arrays(count);
  std::fill_n(memory, count, 0.0F);
  return memory;
}

void write_rows(const HostBackward& call, const Task& task, const SumsLayout& layout, Copies sums) {
  const int64_t pitch = cpu::padded_pitch(layout.depth_rows);
  float* const rows = zeros(layout.width * pitch);
  const float factor = call.scale_factor();
  for (int64_t first = task.rows.begin; first < task.rows.end; first += layout.width) {
    if (sums.count > 0) {
      const float* panel = summed(sums, layout.of_rows(first - task.rows.begin), layout.of_rows(1));
      transpose(panel, layout.width, layout.depth_rows, layout.width, rows, pitch);
    }
    for (int64_t i = 0; call.has_tiny_scale() && i < layout.width * pitch; i += kLanes) {
      store(hn::Mul(load(rows + i), splat(std::abs(factor))), rows + i);
    }
    for (int64_t row = first; row < std::min(first + layout.width, task.rows.end); ++row) {
      narrow(rows + (row - first) * pitch, call.depth, row_address(call.dq, call, task, row),
             call.dq.dtype, call.dq.strides[3], factor);
    }
  }
}

/// From the block's strips of dk or of dv.
void write_block(const MutableTensorView& to, const Task& task, Range keys,
                 const SumsLayout& layout, const float* strips, float factor) {
  const int64_t depth = to.shape[3];
  const int64_t step = to.strides[3];
  void* const first =
      address_of(to, task.sequence.kv_entry, task.kv_head, task.sequence.first_key + keys.begin);
  with_type(first, to.dtype, [&](auto* rows) HWY_ATTR {
    for (int64_t key = 0; key < keys.size(); ++key) {
      const float* from = strips + key * layout.width;
      for (int64_t d = 0; d < depth; d += layout.width, from += layout.strip_floats()) {
        narrow(from, std::min(layout.width, depth - d), rows + key * to.strides[2] + d * step, step,
               factor);
      }
    }
  });
}

void write_keys(const HostBackward& call, const Task& task, const SumsLayout& layout, Copies sums) {
  const float* block = sums.count > 0 ? nullptr : zeros(layout.of_keys(1));
  for (int64_t first = task.keys.begin; first < task.keys.end; first += layout.block_keys) {
    const Range keys = Range{first, first + layout.block_keys} & task.keys;
    if (sums.count > 0)
      block = summed(sums, layout.of_keys(first - task.keys.begin), layout.of_keys(1));
    write_block(call.dk, task, keys, layout, block, layout.dk_factor);
    write_block(call.dv, task, keys, layout, block + layout.key_strips * layout.strip_floats(),
                static_cast<float>(call.dropout.factor()));
  }
}

double sum_sink(const HostBackward& call, int64_t head) {
  const TensorView& sinks = call.sinks.value();
  const double sink = load_element(address_of(sinks, head), sinks.dtype);
  const auto [dout, spare] = cpu::task_scratch().arrays(call.value_depth, call.value_depth);
  double sum = 0;
  for (int64_t index = 0; index < call.batch; ++index) {
    const Task task{sequence_at(call, index), head / call.group(), {}, {}, nullptr, {}};
    for (int64_t query = 0; query < task.sequence.padded_queries; ++query) {
      const RowState state =
          load_row_state(call, task, query * call.group() + head % call.group(), dout, spare);
      sum -= std::exp(std::min(sink - state.level, 0.0)) * state.delta;
    }
  }
  return sum;
}

}  // namespace
}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::attn {

HWY_EXPORT(write_rows);
HWY_EXPORT(write_keys);
HWY_EXPORT(sum_sink);

void write_dq(const HostBackward& call, const Task& task, const SumsLayout& layout, Copies sums) {
  HWY_DYNAMIC_DISPATCH(write_rows)(call, task, layout, sums);
}

void write_dkv(const HostBackward& call, const Task& task, const SumsLayout& layout, Copies sums) {
  HWY_DYNAMIC_DISPATCH(write_keys)(call, task, layout, sums);
}

double dsink_of(const HostBackward& call, int64_t head) {
  return HWY_DYNAMIC_DISPATCH(sum_sink)(call, head);
}

}  // namespace flashmoon::attn
#endif

// What the GPU's kernels need to find a batch's sequences: the C++ side of sequence.wgsl.
#pragma once

#include "attention/placement.h"
#include "core/message.h"
#include "gpu/launch.h"

namespace flashmoon::attn {

struct ResidentBatch : Placement<gpu::TensorView> {
  BatchSize size;
  Layout q, k;

  /// How many slots tiles of `rows` rows take, where a query has `group` rows.
  int64_t slots(int64_t rows, int64_t group) const {
    const int64_t all = q.shape[2] * group;
    return q_offsets ? all / rows + size.sequences : size.sequences * ceil_div(all, rows);
  }

  int64_t key_slots(int64_t keys) const {
    return kv_offsets ? size.keys / keys + size.sequences
                      : size.sequences * ceil_div(size.keys, keys);
  }

  /// The indices, to go to `Launch::reads_words` with any other small tensors.
  std::vector<gpu::NamedTensor> indices() const;

  /// Adds sequence.wgsl and its parameters, but not the indices.
  void add_to(gpu::Launch& launch) const;
};

void check_apart(std::string_view op, std::string_view a_name, const gpu::TensorView& a,
                 std::string_view b_name, const gpu::TensorView& b);

/// Throws unless a call's tensors lie within buffers of this device, its indices are i32, and no
/// output shares a buffer with an input.
void check_buffers(const gpu::Device& device, std::string_view op, const auto& call) {
  const auto check = [&](std::string_view name, const gpu::TensorView& view) {
    require(view.dtype != DType::i64, op, ": ", name, " on a GPU must be i32");
    gpu::check_resident(device, concat(op, ": ", name), view);
  };
  call.for_each_input(check);
  call.for_each_output(check);
  call.for_each_output([&](std::string_view output_name, const gpu::TensorView& output) {
    call.for_each_input([&](std::string_view input_name, const gpu::TensorView& input) {
      check_apart(op, output_name, output, input_name, input);
    });
  });
}

}  // namespace flashmoon::attn

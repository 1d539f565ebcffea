#include "attention/gpu/batch.h"

#include "attention_wgsl.h"

namespace flashmoon::attn {
namespace {

// The usual sizes of page are compiled in, where dividing by them is a shift.
constexpr int64_t kMostFixedPageKeys = 256;

}  // namespace

std::vector<gpu::NamedTensor> ResidentBatch::indices() const {
  std::vector<gpu::NamedTensor> tensors;
  for_each_index(*this,
                 [&](const char* name, const auto& view) { tensors.push_back({name, view}); });
  return tensors;
}

void ResidentBatch::add_to(gpu::Launch& launch) const {
  const int64_t page_keys = k.shape[2];
  const bool is_fixed =
      page_table && page_keys <= kMostFixedPageKeys && page_keys == ceil_power_of_two(page_keys);
  launch.constant("PAGE_KEYS", is_fixed ? page_keys : 0)
      .uniform("batch", size.sequences)
      .uniform("queries", q.shape[2])
      .uniform("keys", size.keys)
      .uniform("pages", k.shape[0])
      .uniform("page_keys", page_keys)
      .include(wgsl::sequence);
}

void check_apart(std::string_view op, std::string_view a_name, const gpu::TensorView& a,
                 std::string_view b_name, const gpu::TensorView& b) {
  require(a.data.buffer != b.data.buffer || a.elements() == 0 || b.elements() == 0, op, ": ",
          a_name, " and ", b_name, " are in one buffer, but WebGPU needs an output's to itself");
}

}  // namespace flashmoon::attn

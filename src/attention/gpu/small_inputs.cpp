#include "attention/gpu/small_inputs.h"

#include <bit>

#include "attention_wgsl.h"

namespace flashmoon::attn {
namespace {

// The sizes of summary.wgsl.
constexpr int64_t kSummaryRows = 32;
constexpr int64_t kStretchKeys = 1024;
constexpr int64_t kHeadingWords = 5;
constexpr int64_t kWordsWithKeyBits = 32 + kStretchKeys;

bool has_mask_for_each_head(const ResidentCall& call) {
  return call.mask && call.mask->strides[1] != 0;
}

/// How many rows of the summary each query has.
int64_t summary_group(const ResidentCall& call) {
  return has_mask_for_each_head(call) ? call.group() : 1;
}

std::optional<Layout> summary_layout(const ResidentCall& call, const gpu::Limits& limits,
                                     bool wants_key_bits) {
  if (!call.mask || call.keys == 0) return std::nullopt;
  const int64_t bands = batch_of(call).slots(kSummaryRows, summary_group(call));
  const int64_t heads = has_mask_for_each_head(call) ? call.kv_heads : 1;
  const int64_t stretches = ceil_div(call.keys, kStretchKeys);
  const int64_t most =
      std::min({kMaxSummaryBytes, limits.binding_bytes / 2, limits.buffer_bytes / 2});
  const auto fits = [&](int64_t words) { return bands * heads <= most / (4 * words * stretches); };
  const int64_t words =
      wants_key_bits && fits(kWordsWithKeyBits) ? kWordsWithKeyBits : kHeadingWords;
  if (!fits(words)) return std::nullopt;
  return Layout(DType::i32, {bands, heads, stretches, words});
}

/// What the kernels that write and read a summary share.
void add_summary_format(gpu::Launch& launch, const ResidentCall& call,
                        const std::optional<gpu::TensorView>& summary) {
  launch.constant("SUMMARY_GROUP", summary_group(call))
      .flag("MASK_IS_BOOLEAN", call.mask && call.mask->dtype == DType::boolean)
      .flag("HAS_KEY_BITS", summary && summary->shape[3] == kWordsWithKeyBits)
      .include(wgsl::summary);
}

void append_summary(gpu::Plan& plan, const ResidentCall& call, const gpu::TensorView& summary) {
  gpu::Launch launch(plan.device, "attention mask", {kStretchKeys / 4});
  add_bounds(launch, call);
  ResidentBatch batch = batch_of(call);
  // WebGPU refuses a binding that the shader does not use.
  batch.page_table.reset();
  add_summary_format(launch, call, summary);
  launch.uniform("heads", summary.shape[1])
      .uniform("stretches", summary.shape[2])
      .uniform("faint_bits", std::bit_cast<std::uint32_t>(kFaintBias))
      .reads("mask", call.mask)
      .reads_words(batch.indices())
      .writes("summary", summary, gpu::Grain::elements)
      .include(wgsl::summarize_mask)
      .append_to(plan, summary.elements() / summary.shape[3]);
}

/// Copies the tensors to `out`, and makes them views of their copies.
void append_gather(gpu::Plan& plan, std::span<gpu::NamedTensor> tensors,
                   const gpu::TensorView& out) {
  constexpr int64_t kThreads = 64;
  gpu::Launch launch(plan.device, "attention gather", {kThreads});
  int64_t start = 0;
  int64_t most = 0;
  for (int part = 0; auto& [name, tensor] : tensors) {
    const std::string own = concat("x", part++);
    const int64_t elements = tensor ? tensor->elements() : 0;
    launch.uniform(own + "_start", start)
        .uniform(own + "_elements", elements)
        .uniform(own + "_width", tensor ? with_rank_4(*tensor).shape[3] : 1)
        .reads(own, tensor, gpu::Grain::elements)
        .include_for(own, wgsl::gather_part);
    if (tensor) {
      const DType wide = tensor->dtype == DType::i32 ? DType::i32 : DType::f32;
      tensor = {out.data + 4 * start, wide, tensor->shape};
    }
    start += elements;
    most = std::max(most, elements);
  }
  launch.writes("out", out, gpu::Grain::elements)
      .include(wgsl::gather)
      .append_to(plan, ceil_div(most, kThreads));
}

}  // namespace

ResidentBatch batch_of(const ResidentCall& call) {
  return {call, {call.batch, call.keys}, call.q, call.k};
}

void add_bounds(gpu::Launch& launch, const ResidentCall& call) {
  batch_of(call).add_to(launch);
  launch.uniform("left", call.left).uniform("right", call.right).include(wgsl::bounds);
}

int64_t fewest_small_bindings(const ResidentCall& call) {
  return 1 + (call.mask ? 1 : 0) + (call.k_scales ? 1 : 0) + (call.v_scales ? 1 : 0);
}

void add_small_inputs(gpu::Plan& plan, gpu::Launch& launch, const ResidentCall& call,
                      const Tiling& tiling, bool finishes) {
  std::vector<gpu::NamedTensor> tensors = batch_of(call).indices();
  tensors.push_back({"sinks", finishes ? call.sinks : std::nullopt});
  tensors.push_back({"alibi_slopes", call.alibi_slopes});
  const std::size_t movable = tensors.size();
  int64_t words = 0;
  for (const auto& [name, tensor] : tensors) words += tensor ? tensor->elements() : 0;
  tensors.insert(tensors.end(),
                 {{"mask", call.mask}, {"k_scales", call.k_scales}, {"v_scales", call.v_scales}});

  const std::optional<Layout> layout =
      summary_layout(call, plan.device.limits(), tiling.matrix.has_value());
  const bool gathers = !launch.has_room_for(tensors, layout ? 1 : 0);
  const int64_t summary_words = layout ? layout->elements() : 0;
  std::optional<gpu::TensorView> summary;
  if (layout || gathers) {
    const gpu::Address memory =
        plan.scratch({summary_words + (gathers ? words : 0)}, gpu::Scratch::input).data;
    if (layout) append_summary(plan, call, summary.emplace(memory, DType::i32, layout->shape));
    if (gathers) {
      append_gather(plan, std::span(tensors).first(movable),
                    {memory + 4 * summary_words, DType::i32, {words}});
    }
  }
  tensors.push_back({"summary", summary});

  const int64_t tile_rows = tiling.tile_rows();
  const int64_t band_rows = kSummaryRows * call.group() / summary_group(call);
  const bool is_aligned = tile_rows % band_rows == 0 || band_rows % tile_rows == 0;
  add_summary_format(launch, call, summary);
  launch.constant("TILE_BANDS", summary ? ceil_div(tile_rows, band_rows) + (is_aligned ? 0 : 1) : 1)
      .uniform("summary_heads", summary ? summary->shape[1] : 1)
      .reads_words(tensors)
      .include(wgsl::skipping);
}

}  // namespace flashmoon::attn

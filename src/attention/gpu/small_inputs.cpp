#include "attention/gpu/small_inputs.h"

#include <bit>

#include "attention/gpu/fragments.h"
#include "attention_wgsl.h"

namespace flashmoon::attn {
namespace {

// The sizes of summary.wgsl.
constexpr int64_t kSummaryRows = 32;
constexpr int64_t kStretchKeys = 1024;
constexpr int64_t kHeadingWords = 5;
constexpr int64_t kWordsWithKeyBits = 32 + kStretchKeys;
// As in gather.wgsl.
constexpr int kGatheredParts = 8;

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

void append_summary(gpu::Plan& plan, const ResidentCall& call, const SmallInputs& small,
                    const gpu::TensorView& summary) {
  gpu::Launch launch(plan.device, "attention mask", {kStretchKeys / 4});
  add_bounds(launch, call);
  ResidentBatch batch = batch_of(call);
  // WebGPU refuses a binding that the shader does not use.
  batch.page_table.reset();
  small.add_summary_format(launch);
  launch.uniform("stretches", summary.shape[2])
      .uniform("faint_bits", std::bit_cast<std::uint32_t>(kFaintBias))
      .reads("mask", call.mask)
      .reads_words(batch.indices())
      .writes("summary", summary, gpu::Grain::elements)
      .include(wgsl::summarize_mask)
      .append_to(plan, summary.elements() / summary.shape[3]);
}

int64_t elements_of(std::span<const gpu::NamedTensor> tensors) {
  int64_t elements = 0;
  for (const auto& [name, tensor] : tensors) elements += tensor ? tensor->elements() : 0;
  return elements;
}

/// Copies the tensors to `out`, and makes them views of their copies.
void append_gather(gpu::Plan& plan, std::span<gpu::NamedTensor> tensors,
                   const gpu::TensorView& out) {
  constexpr int64_t kThreads = 64;
  gpu::Launch launch(plan.device, "attention gather", {kThreads});
  int64_t start = 0;
  int64_t most = 0;
  for (int part = 0; part < kGatheredParts; ++part) {
    std::optional<gpu::TensorView> absent;
    auto& tensor = part < std::ssize(tensors) ? tensors[part].tensor : absent;
    const std::string own = concat("x", part);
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

int64_t fewest_small_bindings(const ResidentCall& call) {
  return 1 + (call.mask ? 1 : 0) + (call.k_scales ? 1 : 0) + (call.v_scales ? 1 : 0);
}

SmallInputs::SmallInputs(gpu::Plan& plan, const ResidentCall& call, bool wants_key_bits,
                         int64_t spare_words)
    : plan_(plan), call_(call), words_(spare_words) {
  const std::optional<Layout> layout = summary_layout(call, plan.device.limits(), wants_key_bits);
  const int64_t summary_start = std::exchange(words_, words_ + (layout ? layout->elements() : 0));
  const std::array<gpu::NamedTensor, 3> others{
      {{"", call.sinks}, {"", call.alibi_slopes}, {"", call.step}}};
  movable_words_ = elements_of(batch_of(call).indices()) + elements_of(others);
  if (layout) {
    append_summary(plan, call, *this,
                   summary_.emplace(memory() + 4 * summary_start, DType::i32, layout->shape));
  }
}

gpu::Address SmallInputs::memory() const {
  return plan_.scratch({words_ + movable_words_}, gpu::Scratch::input).data;
}

void SmallInputs::bind(gpu::Launch& launch, Tensors movable, Tensors fixed,
                       gpu::Scratch room) const {
  std::vector<gpu::NamedTensor> tensors = batch_of(call_).indices();
  tensors.insert(tensors.end(), movable);
  const std::size_t moved = tensors.size();
  tensors.insert(tensors.end(), fixed);
  if (!launch.has_room_for(tensors)) {
    const gpu::Address start = room == gpu::Scratch::input
                                   ? memory() + 4 * words_
                                   : plan_.scratch({movable_words_}, room).data;
    append_gather(plan_, std::span(tensors).first(moved), {start, DType::i32, {movable_words_}});
  }
  launch.reads_words(tensors);
}

void SmallInputs::add_summary_format(gpu::Launch& launch) const {
  launch.constant("SUMMARY_GROUP", summary_group(call_))
      .flag("MASK_IS_BOOLEAN", call_.mask && call_.mask->dtype == DType::boolean)
      .flag("HAS_KEY_BITS", summary_ && summary_->shape[3] == kWordsWithKeyBits)
      .uniform("summary_heads", summary_ ? summary_->shape[1] : 1)
      .include(wgsl::summary);
}

void SmallInputs::add_skipping(gpu::Launch& launch, int64_t tile_rows) const {
  const int64_t band_rows = kSummaryRows * call_.group() / summary_group(call_);
  const bool is_aligned = tile_rows % band_rows == 0 || band_rows % tile_rows == 0;
  add_summary_format(launch);
  launch
      .constant("TILE_BANDS", summary_ ? ceil_div(tile_rows, band_rows) + (is_aligned ? 0 : 1) : 1)
      .include(wgsl::skipping);
}

}  // namespace flashmoon::attn

// append_kv on the CPU.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/cpu/append.cpp"
#include <hwy/foreach_target.h>

#include "attention/append.h"
#include "cpu/scratch.h"
#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {
namespace {

using namespace cpu::HWY_NAMESPACE;

constexpr float kMostLevel = 127;

/// NaN if any is, so that it shows in what attention makes of the block.
float largest_magnitude(const float* values, int64_t count) {
  Vec largest = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec magnitude = hn::Abs(load(values + i));
    if (!hn::AllFalse(kFloats, hn::IsNaN(magnitude)))
      return std::numeric_limits<float>::quiet_NaN();
    largest = hn::Max(largest, magnitude);
  }
  return hn::ReduceMax(kFloats, largest);
}

/// Divides by the scale as it was stored, which is what readers multiply by.
void quantize_block(const float* values, int64_t count, void* scale_address, DType scale_type,
                    std::int8_t* to, int64_t step) {
  store_element(scale_address, scale_type, largest_magnitude(values, count) / kMostLevel);
  const auto scale = static_cast<float>(load_element(scale_address, scale_type));
  const hn::Rebind<std::int8_t, Floats> bytes;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec level = scale > 0 ? hn::Div(load(values + i), splat(scale)) : splat(0);
    const Vec held = hn::Clamp(level, splat(-kMostLevel), splat(kMostLevel));
    std::int8_t rounded[kLanes];
    hn::StoreU(hn::DemoteTo(bytes, hn::NearestInt(held)), bytes, rounded);
    for (int64_t lane = 0; lane < std::min(kLanes, count - i); ++lane) {
      to[(i + lane) * step] = rounded[lane];
    }
  }
}

void store_run(const HostAppend::Side& side, const KeyRun& from, const KeyRun& run) {
  const auto& [rows, cache, scales] = side;
  const int64_t width = rows.shape[3];
  const auto [values] = cpu::task_scratch().arrays(width);
  for (int64_t i = 0; i < run.keys.size(); ++i) {
    for (int64_t head = 0; head < rows.shape[1]; ++head) {
      widen(address_of(rows, from.entry, head, from.row + i), rows.dtype, rows.strides[3], width,
            values);
      void* const to = address_of(cache, run.entry, head, run.row + i);
      if (!scales) narrow(values, width, to, cache.dtype, cache.strides[3]);
      for (int64_t block = 0; scales && block < scales->shape[3]; ++block) {
        const int64_t count = width / scales->shape[3];
        quantize_block(values + block * count, count,
                       address_of(*scales, run.entry, head, run.row + i, block), scales->dtype,
                       static_cast<std::int8_t*>(to) + block * count * cache.strides[3],
                       cache.strides[3]);
      }
    }
  }
}

}  // namespace
}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon {
namespace attn {

HWY_EXPORT(store_run);

static void append_on_cpu(const HostAppend& call) {
  for (const HostAppend::Side& side : call.sides) {
    for_each_appended_run(call, side.rows, side.cache, call.size.sequences,
                          [&](const KeyRun& from, const KeyRun& to) {
                            HWY_DYNAMIC_DISPATCH(store_run)(side, from, to);
                          });
  }
}

}  // namespace attn

void append_kv(const MutableTensorView& k_cache, const MutableTensorView& v_cache,
               const TensorView& k, const TensorView& v, const AppendOptions& options) {
  attn::append_on_cpu(attn::validate_append_on_host(k_cache, v_cache, k, v, options));
}

}  // namespace flashmoon
#endif

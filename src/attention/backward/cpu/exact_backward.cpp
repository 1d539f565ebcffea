// The products of backward-inl.h in f32.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/backward/cpu/exact_backward.cpp"
#include <hwy/foreach_target.h>

#include "attention/backward/cpu/backward-inl.h"
#include "cpu/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {
namespace {

// A multiple of every register tile's height.
constexpr int64_t kBlockKeys = 96;
// Rows further apart than this share too few of the cache's sets.
constexpr int64_t kMostPitchInPlace = 128;

class ExactProducts {
 public:
  static constexpr int64_t kWidth = kPanel;
  static constexpr int64_t kBandPanels = 64 / kWidth;
  /// Products start at a multiple of this many keys.
  static constexpr int64_t kKeyStep = 1;
  /// A tile's rows times D + DV. All that it keeps of them should stay in the second-level cache.
  static constexpr int64_t kTileFloats = 48 * 1024;
  static constexpr Digits kDigits = Digits::six;

  static SumsLayout layout(const HostBackward& call) {
    return {kWidth, round_up(call.depth, 4), block_keys(call, 16, kBlockKeys),
            ceil_div(call.depth, kWidth), ceil_div(call.value_depth, kWidth)};
  }

  ExactProducts(const HostBackward& call, const Task& task, const SumsLayout& layout,
                int64_t tile_rows)
      : call_(call), task_(task), layout_(layout), tile_rows_(tile_rows) {
    std::ranges::fill(ones_, 1.0F);
  }

  void carve(Carver& carver) {
    const auto of_block = [&](int64_t width) {
      const int64_t pitch = cpu::padded_pitch(width);
      return Matrix<float>{carver.take(layout_.block_keys * pitch), pitch};
    };
    for (auto [side, depth] : {std::pair{&keys_, call_.depth}, {&values_, call_.value_depth}}) {
      *side = {depth,
               {},
               of_block(depth),
               carver.take(tile_rows_ * round_up(depth, 4)),
               carver.take(tile_rows_ * round_up(depth, kWidth)),
               of_block(kBandPanels * kWidth)};
    }
    dscores_ = carver.take(layout_.strip_floats());
  }

  void load_query(int64_t row, float* to) const {
    HWY_NAMESPACE::load_query(call_, task_, row, to);
  }

  void load_panel(int64_t panel, Matrix<float> queries, Matrix<float> douts) const {
    for (const auto& [side, rows] : {std::pair{&keys_, queries}, {&values_, douts}}) {
      transpose(rows.data, rows.pitch, kWidth, side->depth, side->panel(panel), kWidth);
      for (int64_t d = 0; d < side->depth; d += kWidth) {
        float* const strip = side->strips + d * tile_rows_ + panel * kWidth * kWidth;
        for (int64_t lane = 0; lane < kWidth; ++lane)
          std::copy_n(rows.row(lane) + d, kWidth, strip + lane * kWidth);
      }
    }
  }

  void load_block(Range keys, int64_t origin) {
    for (const auto& [side, cache] : {std::pair{&keys_, &call_.k}, {&values_, &call_.v}}) {
      const CacheHead source(call_, task_, *cache, call_.k_scales);
      const float* const in_place = source.floats_of({origin, keys.end});
      if (in_place != nullptr && std::abs(source.pitch()) <= kMostPitchInPlace) {
        side->block = {in_place, source.pitch()};
      } else {
        source.load_rows(keys, side->copy.from(keys.begin - origin));
        side->block = {side->copy.data, side->copy.pitch};
      }
    }
  }

  void multiply(int64_t panel, Range keys, float* scores, float* dweights) const {
    for (const auto& [side, to] : {std::pair{&keys_, scores}, {&values_, dweights}}) {
      set_product({side->block.row(keys.begin), side->block.pitch, 1}, keys.size(),
                  side->panel(panel), side->depth, to);
    }
  }

  /// What scores have yet to be multiplied by.
  static float score_unit() { return 1; }

  /// Keeps `derive(key, lane)` for `add_dq` and `add_dkv`. Its keys count from the first of these.
  HWY_INLINE void keep(int64_t panel, Range keys, const auto derive) const {
    const Matrix weights = values_.derivatives.from(keys.begin, panel % kBandPanels * kWidth);
    const Matrix dscores = keys_.derivatives.from(keys.begin, panel % kBandPanels * kWidth);
    float* const as_panel = dscores_;
    for (int64_t key = 0; key < keys.size(); ++key) {
      for (int64_t lane = 0; lane < kWidth; lane += kLanes) {
        const Derivatives own = derive(key, lane);
        store(own.weights, weights.row(key) + lane);
        store(own.dscores, dscores.row(key) + lane);
        store(own.dscores, as_panel + key * kWidth + lane);
      }
    }
  }

  void add_dq(Range keys, float* sums) const {
    add_product({keys_.block.row(keys.begin), 1, keys_.block.pitch}, call_.depth, dscores_,
                keys.size(), sums);
  }

  void add_dkv(Range panels, Range keys, float* sums) const {
    for (const Side* side : {&keys_, &values_}) {
      for (int64_t d = 0; d < side->depth; d += kWidth, sums += layout_.strip_floats()) {
        add_product({side->derivatives.row(keys.begin) + panels.begin % kBandPanels * kWidth,
                     side->derivatives.pitch, 1},
                    keys.size(), side->strips + d * tile_rows_ + panels.begin * kWidth * kWidth,
                    panels.size() * kWidth, sums + keys.begin * kWidth);
      }
    }
  }

 private:
  /// K with the queries and dscores, or V with dout and the weights.
  struct Side {
    int64_t depth;
    Matrix<const float> block;  // [block_keys][depth], in place or in `copy`
    Matrix<float> copy;
    float* panels;              // [panels][depth][kWidth]
    float* strips;              // [strips][tile_rows][kWidth]
    Matrix<float> derivatives;  // [block_keys][a band's rows]

    float* panel(int64_t index) const { return panels + index * round_up(depth, 4) * kWidth; }
  };

  HWY_NOINLINE static void set_product(Strided a, int64_t rows, const float* b, int64_t steps,
                                       float* c) {
    multiply_panel(a, rows, b, steps, c);
  }
  HWY_NOINLINE void add_product(Strided a, int64_t rows, const float* b, int64_t steps,
                                float* c) const {
    multiply_panel(a, rows, b, steps, c, ones_);
  }

  const HostBackward& call_;
  const Task& task_;
  const SumsLayout& layout_;
  int64_t tile_rows_;
  Side keys_{};
  Side values_{};
  float* dscores_ = nullptr;  // [keys][kWidth], of the latest panel
  float ones_[kWidth]{};
};

BackwardKernel exact_kernel(const HostBackward& call) {
  return {ExactProducts::layout(call), Sweep<ExactProducts>::run};
}

}  // namespace
}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::attn {

HWY_EXPORT(exact_kernel);

BackwardKernel exact_backward(const HostBackward& call) {
  return HWY_DYNAMIC_DISPATCH(exact_kernel)(call);
}

}  // namespace flashmoon::attn
#endif

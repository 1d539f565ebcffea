// The products of backward-inl.h on matrix units, whose functions exact_backward.cpp describes. All
// their operands are rounded to bf16.
//
// Where a product sums over a panel's rows, row i is paired with row i + 16: those lie in the same
// lane of two vectors.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/backward/cpu/matrix_backward.cpp"
#include <hwy/foreach_target.h>

#include "attention/backward/cpu/backward-inl.h"
#include "attention/cpu/slabs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockKeys = 256;

class MatrixProducts {
 public:
  static constexpr int64_t kWidth = kSide;
  static constexpr int64_t kBandPanels = 4;
  static constexpr int64_t kKeyStep = kSide;
  static constexpr int64_t kTileFloats = 96 * 1024;
  static constexpr Digits kDigits = Digits::five;

  static SumsLayout layout(const HostBackward& call) {
    return {kWidth,
            round_up(call.depth, kSide),
            block_keys(call, kSide, kBlockKeys),
            ceil_div(call.depth, kSide),
            ceil_div(call.value_depth, kSide),
            SplitScale(call.scale).rest};
  }

  MatrixProducts(const HostBackward& call, const Task& task, const SumsLayout& layout,
                 int64_t tile_rows)
      : call_(call),
        task_(task),
        layout_(layout),
        tile_rows_(tile_rows),
        units_(*cpu::matrix_units()),
        scale_(call) {}

  void carve(Carver& carver) {
    const int64_t keys = layout_.block_keys;
    for (auto [side, depth] : {std::pair{&keys_, call_.depth}, {&values_, call_.value_depth}}) {
      const int64_t pairs = round_up(depth, kSide) / 2;
      *side = {depth,
               {carver.take(keys * pairs), keys},
               carver.take(tile_rows_ * pairs),
               carver.take(tile_rows_ * pairs),
               {carver.take(kBandPanels * kSidePairs * keys), keys}};
    }
    transposed_keys_ = {carver.take(keys / 2 * layout_.depth_rows), layout_.depth_rows};
    dscores_ = carver.take(keys / 2 * kSide);
    spare_ = carver.take(SlabLoader::floats_for(call_));
  }

  void load_query(int64_t row, float* to) const {
    widen(row_address(call_.q, call_, task_, row), call_.q.dtype, call_.q.strides[3], call_.depth,
          to, scale_.power);
  }

  void load_panel(int64_t panel, Matrix<float> queries, Matrix<float> douts) const {
    for (const auto& [side, rows] : {std::pair{&keys_, queries}, {&values_, douts}}) {
      for (int64_t d = 0; d < side->depth; d += kSide) {
        Pair* const strip = side->strips + (d * tile_rows_ + panel * kSide * kSide) / 2;
        for (int64_t row = 0; row < kSide; ++row)
          round_side(rows.row(row) + d, spare_ + row * kSidePairs);
        transpose(spare_, kSidePairs, kSide, kSidePairs, side->panel(panel) + d / 2 * kSide, kSide);
        for (int64_t i = 0; i < kSidePairs * kSide; i += kLanes) {
          const float* const first = rows.row(i / kSide) + d + i % kSide;
          store(pair_up(load(first), load(first + kSidePairs * rows.pitch)), strip + i);
        }
      }
    }
  }

  void load_block(Range keys, int64_t origin) const {
    const CacheHead k(call_, task_, call_.k, call_.k_scales);
    const SlabLoader loader(call_, spare_);
    loader.load_rows(k, keys, keys_.block.from(keys.begin - origin));
    loader.load_columns(k, keys, transposed_keys_.from(0, keys.begin - origin));
    loader.load_rows({call_, task_, call_.v, call_.v_scales}, keys,
                     values_.block.from(keys.begin - origin));
  }

  void multiply(int64_t panel, Range keys, float* scores, float* dweights) const {
    for (const auto& [side, to] : {std::pair{&keys_, scores}, {&values_, dweights}}) {
      units_.multiply({side->block.from(keys.begin), side->panel(panel), to, kSide, keys.size(),
                       side->depth, false});
    }
    scale_.apply_early(keys.size() * kSide, scores);
  }

  float score_unit() const { return scale_.unit; }

  HWY_INLINE void keep(int64_t panel, Range keys, const auto derive) const {
    Pair* const weights = values_.derivatives.at(keys.begin, panel % kBandPanels * kSide);
    Pair* const dscores = keys_.derivatives.at(keys.begin, panel % kBandPanels * kSide);
    Pair* const by_keys = dscores_;
    const auto keep_key = [&](int64_t key, int64_t lane) HWY_ATTR {
      const Derivatives low = derive(key, lane);
      const Derivatives high = derive(key, lane + kSidePairs);
      store(pair_up(low.weights, high.weights), weights + key * kSidePairs + lane);
      store(pair_up(low.dscores, high.dscores), dscores + key * kSidePairs + lane);
      return std::array{low.dscores, high.dscores};
    };
    for (int64_t key = 0; key < keys.size(); key += 2) {
      for (int64_t lane = 0; lane < kSidePairs; lane += kLanes) {
        const auto even = keep_key(key, lane);
        const auto odd =
            key + 1 < keys.size() ? keep_key(key + 1, lane) : std::array{splat(0), splat(0)};
        store(pair_up(even[0], odd[0]), by_keys + key / 2 * kSide + lane);
        store(pair_up(even[1], odd[1]), by_keys + key / 2 * kSide + kSidePairs + lane);
      }
    }
    const int64_t padded = round_up(keys.size(), kSide);
    std::fill(by_keys + ceil_div(keys.size(), 2) * kSide, by_keys + padded / 2 * kSide, 0.0F);
    for (Pair* rows : {weights, dscores})
      std::fill(rows + keys.size() * kSidePairs, rows + padded * kSidePairs, 0.0F);
  }

  void add_dq(Range keys, float* sums) const {
    units_.multiply({transposed_keys_.from(0, keys.begin), dscores_, sums, kSide, call_.depth,
                     keys.size(), true});
  }

  void add_dkv(Range panels, Range keys, float* sums) const {
    for (const Side* side : {&keys_, &values_}) {
      for (int64_t d = 0; d < side->depth; d += kSide, sums += layout_.strip_floats()) {
        units_.multiply({side->derivatives.from(keys.begin, panels.begin % kBandPanels * kSide),
                         side->strips + (d * tile_rows_ + panels.begin * kSide * kSide) / 2,
                         sums + keys.begin * kSide, kSide, keys.size(), panels.size() * kSide,
                         true});
      }
    }
  }

 private:
  /// K with the queries and dscores, or V with dout and the weights.
  struct Side {
    int64_t depth;
    Slabs block;        // [block_keys][depth]
    Pair* panels;       // [panels][depth / 2][kSide]
    Pair* strips;       // [strips][tile_rows / 2][kSide]
    Slabs derivatives;  // [block_keys][a band's rows]

    Pair* panel(int64_t index) const {
      return panels + index * round_up(depth, kSide) * kSidePairs;
    }
  };

  const HostBackward& call_;
  const Task& task_;
  const SumsLayout& layout_;
  int64_t tile_rows_;
  cpu::UnitsInUse units_;
  ScoreScale scale_;
  Side keys_{};
  Side values_{};
  Slabs transposed_keys_{};  // [D][block_keys]
  Pair* dscores_ = nullptr;  // [keys / 2][kSide], of the latest panel
  float* spare_ = nullptr;
};

BackwardKernel matrix_kernel(const HostBackward& call) {
  return {MatrixProducts::layout(call), Sweep<MatrixProducts>::run};
}

}  // namespace
}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::attn {

HWY_EXPORT(matrix_kernel);

BackwardKernel matrix_backward(const HostBackward& call) {
  return HWY_DYNAMIC_DISPATCH(matrix_kernel)(call);
}

}  // namespace flashmoon::attn
#endif

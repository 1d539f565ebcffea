// The products of prefill-inl.h on matrix units. Q, K, V and the weights are rounded to bf16.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/cpu/matrix_prefill.cpp"
#include <hwy/foreach_target.h>

#include "attention/cpu/prefill-inl.h"
#include "attention/cpu/slabs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {
namespace {

constexpr int64_t kDefaultBlockKeys = 256;

class MatrixProducts {
 public:
  static constexpr int64_t kWidth = kSide;
  static constexpr int64_t kKeyStep = kSide;
  static constexpr int64_t kMostLeftoverRows = 2;

  static Sizes sizes(const HostCall& call) {
    const int64_t keys = block_keys(call, kSide, kDefaultBlockKeys);
    const int64_t query = round_up(call.depth, kSide) / 2;
    const int64_t out = round_up(call.value_depth, kSide);
    return {keys, query, out, keys * query + keys / 2 * out + SlabLoader::floats_for(call)};
  }

  MatrixProducts(const HostCall& call, const Task& task, const Sizes& sizes, float* memory)
      : call_(call), task_(task), units_(*cpu::matrix_units()), scale_(call) {
    const auto take = [&](int64_t floats) { return std::exchange(memory, memory + floats); };
    keys_ = {take(sizes.block_keys * sizes.query), sizes.block_keys};
    values_ = {take(sizes.block_keys / 2 * sizes.out), sizes.out};
    spare_ = memory;
  }

  void load_row(int64_t row, Pair* to) const {
    widen(row_address(call_.q, call_, task_, row), call_.q.dtype, call_.q.strides[3], call_.depth,
          spare_, scale_.power);
    round_row(spare_, 1, call_.depth, {to, 1});
  }

  void load_block(Range block) const {
    const SlabLoader loader(call_, spare_);
    loader.load_rows({call_, task_, call_.k, call_.k_scales}, block, keys_);
    loader.load_columns({call_, task_, call_.v, call_.v_scales}, block, values_);
  }

  void score(const Panel& panel, int64_t first, int64_t count, float* scores) const {
    units_.multiply({keys_.from(first), panel.queries, scores, kSide, count, call_.depth, false});
    scale_.apply_early(count * kSide, scores);
  }

  void make_weights(const Panel& panel, int64_t count, float* scores) const {
    const int64_t padded = round_up(count, kKeysAtOnce);
    std::fill(scores + count * kSide, scores + padded * kSide, -kInfinity);
    for (int64_t lane = 0; lane < kSide; lane += kLanes) {
      raise_maxima(panel, lane, padded, scores + lane);
      pair_weights(panel, lane, padded, scores + lane);
    }
    std::fill(scores + padded / 2 * kSide, scores + round_up(count, kSide) / 2 * kSide, 0.0F);
  }

  static void drop(const PanelDropout<kWidth>& dropout, int64_t count, Pair* weights) {
    const auto bits = [](std::uint32_t word) HWY_ATTR { return splat(std::bit_cast<float>(word)); };
    for (int64_t key = 0; key < count; key += 2, weights += kSide) {
      for (int64_t lane = 0; lane < kSide; lane += kLanes) {
        const Vec even = hn::IfThenElseZero(dropout.is_kept(key, lane), bits(0x0000ffff));
        const Vec odd = hn::IfThenElseZero(dropout.is_kept(key + 1, lane), bits(0xffff0000));
        store(hn::And(load(weights + lane), hn::Or(even, odd)), weights + lane);
      }
    }
  }

  void add_values(const Panel& panel, int64_t first, int64_t count, const Pair* weights) const {
    units_.multiply(
        {values_.from(0, first), weights, panel.out, kSide, call_.value_depth, count, true});
  }

  float true_score(float score) const { return std::max(score * scale_.unit, kLowest); }

 private:
  static constexpr int64_t kKeysAtOnce = 4;

  /// For one vector of the panel's rows. Units cannot scale the sums that they add to, so this
  /// does.
  void raise_maxima(const Panel& panel, int64_t lane, int64_t count, const float* scores) const {
    const Vec old = load(panel.max + lane);
    Vec maxima[kKeysAtOnce] = {old, old, old, old};
    for (int64_t key = 0; key < count; key += kKeysAtOnce) {
      for (int i = 0; i < kKeysAtOnce; ++i) {
        maxima[i] = hn::Max(maxima[i], load(scores + (key + i) * kSide));
      }
    }
    const Vec max = hn::Max(hn::Max(maxima[0], maxima[1]), hn::Max(maxima[2], maxima[3]));
    store(max, panel.max + lane);
    const Vec sum = load(panel.sum + lane);
    if (hn::AllTrue(kFloats, hn::Or(hn::Eq(max, old), hn::Eq(sum, splat(0))))) return;
    const Vec keep = exp_nonpositive(hn::Sub(old, max), scale_.unit);
    store(hn::Mul(sum, keep), panel.sum + lane);
    float* const end = panel.out + call_.value_depth * kSide;
    for (float* out = panel.out + lane; out < end; out += kSide)
      store(hn::Mul(load(out), keep), out);
  }

  /// The weights, [count / 2][kSide] pairs, take the scores' place, which is in the nearest cache.
  /// A NaN that `pair_up` loses is still in the sum.
  void pair_weights(const Panel& panel, int64_t lane, int64_t count, float* scores) const {
    const Vec max = load(panel.max + lane);
    const float unit = scale_.unit;
    Pair* weights = scores;
    Vec sum = splat(0);
    HWY_UNROLL(2)
    for (int64_t key = 0; key < count; key += 2, scores += 2 * kSide, weights += kSide) {
      const Vec even = exp_nonpositive<Digits::five>(hn::Sub(load(scores), max), unit);
      const Vec odd = exp_nonpositive<Digits::five>(hn::Sub(load(scores + kSide), max), unit);
      sum = hn::Add(sum, hn::Add(even, odd));
      store(pair_up(even, odd), weights);
    }
    store(hn::Add(load(panel.sum + lane), sum), panel.sum + lane);
  }

  const HostCall& call_;
  const Task& task_;
  cpu::UnitsInUse units_;
  ScoreScale scale_;
  Slabs keys_{};    // K [block_keys][D]
  Slabs values_{};  // Vᵀ [DV][block_keys]
  float* spare_ = nullptr;
};

void matrix_prefill(const HostCall& call, const Task& task) {
  Prefill<MatrixProducts>(call, task).run();
}

}  // namespace
}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::attn {

HWY_EXPORT(matrix_prefill);

void attend_on_matrix_units(const HostCall& call, const Task& task) {
  HWY_DYNAMIC_DISPATCH(matrix_prefill)(call, task);
}

}  // namespace flashmoon::attn
#endif

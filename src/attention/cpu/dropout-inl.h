// dropout.h for a panel, whose rows lie in the SIMD lanes.
#if defined(FLASHMOON_ATTENTION_CPU_DROPOUT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_ATTENTION_CPU_DROPOUT_INL_H
#undef FLASHMOON_ATTENTION_CPU_DROPOUT_INL_H
#else
#define FLASHMOON_ATTENTION_CPU_DROPOUT_INL_H
#endif

#include "attention/cpu/keys-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {

template <int64_t kWidth>
class PanelDropout {
 public:
  /// For packed rows. `is_kept` counts keys from `first_key`.
  HWY_NOINLINE PanelDropout(const HostCall& call, const Task& task, Range rows, int64_t first_key)
      : threshold_(call.dropout.threshold()) {
    for (int64_t lane = 0; lane < kWidth; ++lane) {
      const int64_t row = rows.begin + lane;
      const RowSeed seed =
          row_seed_of(call, task.sequence.index, task.head_of(call, row), row / call.group());
      starts_[lane] = seed.start + static_cast<std::uint32_t>(first_key) * kGoldenRatio;
      salts_[lane] = seed.salt;
    }
  }

  /// For the vector of rows that starts at `lane`.
  HWY_INLINE hn::Mask<Floats> is_kept(int64_t key, int64_t lane) const {
    const hn::RebindToUnsigned<Floats> words;
    const auto all = [&](std::uint32_t word) HWY_ATTR { return hn::Set(words, word); };
    auto draw = hn::Add(hn::LoadU(words, starts_ + lane),
                        all(static_cast<std::uint32_t>(key) * kGoldenRatio));
    draw = hn::Mul(hn::Xor(draw, hn::ShiftRight<16>(draw)), all(kFirstMixer));
    draw = hn::Xor(draw, hn::LoadU(words, salts_ + lane));
    draw = hn::Mul(hn::Xor(draw, hn::ShiftRight<15>(draw)), all(kSecondMixer));
    draw = hn::Xor(draw, hn::ShiftRight<16>(draw));
    return hn::RebindMask(kFloats, hn::Ge(draw, all(threshold_)));
  }

 private:
  std::uint32_t threshold_;
  std::uint32_t starts_[kWidth];
  std::uint32_t salts_[kWidth];
};

}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

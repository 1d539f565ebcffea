// Reads the bands of core/quantized.h a strip at a time: as many rows as a vector has lanes.
#if defined(FLASHMOON_OPS_CPU_STRIPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_OPS_CPU_STRIPS_INL_H
#undef FLASHMOON_OPS_CPU_STRIPS_INL_H
#else
#define FLASHMOON_OPS_CPU_STRIPS_INL_H
#endif

#include "ops/cpu/maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {

inline constexpr hn::Repartition<std::int16_t, Floats> kHalves;
using Halves = hn::Vec<decltype(kHalves)>;
using Words = hn::Vec<decltype(kWords)>;

inline constexpr int kBlockPairs = kBlockWidth / 2;

/// What a block's levels are multiplied by, and what is added. With two groups, `second` is the
/// scale of the second; otherwise it is the offset, if there is one.
struct Scaling {
  Vec first, second;
};

/// One strip of a span.
template <Packing kPacking>
class Strip {
 public:
  HWY_INLINE Strip(Band<kPacking> band, std::size_t span, std::size_t row)
      : span_(band.data + span * kPacking.span_bytes()),
        row_(row),
        head_(read_head(span_ + kPacking.head_at(0, row))) {}

  HWY_INLINE Scaling scaling(std::size_t tile) const {
    if constexpr (!kPacking.has_factors()) return head_;
    const auto narrow = narrow_at(span_ + kPacking.factors_at(tile % kPacking.span_tiles, row_));
    const Words both =
        hn::PromoteTo(kWords, hn::BitCast(hn::Rebind<std::int16_t, Floats>(), narrow));
    const Words first = hn::ShiftRight<24>(hn::ShiftLeft<24>(both));
    return {hn::Mul(head_.first, hn::ConvertTo(kFloats, first)),
            hn::Mul(head_.second, hn::ConvertTo(kFloats, hn::ShiftRight<8>(both)))};
  }

  /// Two neighbouring levels of each row, plus the packing's zero.
  HWY_INLINE Halves raised_levels(std::size_t tile, unsigned pair) const {
    auto quad = field(tile, kPacking.low(), pair / 2, 0);
    if constexpr (kPacking.high().bits > 0) {
      quad = hn::Or(quad, field(tile, kPacking.high(), pair / 2, 4));
    }
    if constexpr (kPacking.levels == Levels::listed) {
      const auto list = hn::LoadDup128(kBytes, kListedLevels.data());
      quad = hn::BitCast(kBits, hn::TableLookupBytes(list, hn::BitCast(kBytes, quad)));
    }
    return hn::BitCast(
        kHalves, pair % 2 == 0 ? hn::And(quad, hn::Set(kBits, 0xff)) : hn::ShiftRight<8>(quad));
  }

  HWY_INLINE Halves levels(std::size_t tile, unsigned pair) const {
    return hn::Sub(raised_levels(tile, pair), hn::Set(kHalves, kPacking.zero()));
  }

 private:
  static constexpr hn::Repartition<std::uint8_t, Floats> kBytes{};
  static constexpr hn::Repartition<std::uint16_t, Floats> kBits{};
  static constexpr hn::Rebind<std::uint16_t, Floats> kNarrow{};
  static constexpr hn::RebindToUnsigned<Floats> kUnsigned{};

  static HWY_INLINE auto bytes_at(const std::byte* from) {
    return hn::LoadU(kBytes, reinterpret_cast<const std::uint8_t*>(from));
  }

  static HWY_INLINE auto narrow_at(const std::byte* from) {
    return hn::BitCast(kNarrow, hn::LoadU(kHalfBytes, reinterpret_cast<const std::uint8_t*>(from)));
  }

  /// Without the care that `load` takes: a scale that is not finite may come out as a large one.
  static HWY_INLINE Vec from_f16(hn::Vec<decltype(kNarrow)> bits) {
    return hn::PromoteTo(kFloats, hn::BitCast(hn::Rebind<hwy::float16_t, Floats>(), bits));
  }

  static HWY_INLINE Scaling read_head(const std::byte* head) {
    if constexpr (!kPacking.has_offset())
      return {from_f16(narrow_at(head)), from_f16(narrow_at(head))};
    const auto both = hn::BitCast(kUnsigned, bytes_at(head));
    return {from_f16(hn::TruncateTo(kNarrow, both)),
            from_f16(hn::TruncateTo(kNarrow, hn::ShiftRight<16>(both)))};
  }

  /// A plane's bits of a quad, from bit `place` of each byte.
  HWY_INLINE auto field(std::size_t tile, Plane plane, unsigned quad, int place) const {
    const std::size_t at = kPacking.word_at(tile % kPacking.span_tiles, row_, plane.word_of(quad));
    const auto word = hn::BitCast(kBits, bytes_at(span_ + at));
    return hn::And(hn::ShiftLeftSame(hn::ShiftRightSame(word, plane.shift_of(quad)), place),
                   hn::Set(kBits, static_cast<std::uint16_t>(plane.mask() << place)));
  }

  const std::byte* span_;
  std::size_t row_;
  Scaling head_;
};

}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

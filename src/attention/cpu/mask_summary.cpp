#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/cpu/mask_summary.cpp"
#include <hwy/foreach_target.h>

#include "attention/cpu/rows-inl.h"
#include "cpu/parallel.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {
namespace {

constexpr int64_t kSquare = MaskSummary::kSide;
// A row is read in parts that stay in the nearest cache.
constexpr int64_t kPartKeys = 1024;

// What a square has, within its rows' bounds: a key to compute, a bias other than 0, and a key that
// is not hidden. Until its band is finished, only keys that are not faint count as needed.
constexpr std::uint8_t kNeeded = 1;
constexpr std::uint8_t kBiased = 2;
constexpr std::uint8_t kVisible = 4;

using Words = hn::RebindToUnsigned<Floats>;

/// Adds the flags of each bias to those of its key, and returns all of them together.
hn::Vec<Words> add_flags(const float* biases, int64_t count, std::uint32_t* flags) {
  const Words words;
  const auto unless = [&](auto condition, std::uint8_t flag) HWY_ATTR {
    return hn::IfThenZeroElse(hn::RebindMask(words, condition), hn::Set(words, flag));
  };
  auto all = hn::Zero(words);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec bias = load(biases + i);
    auto own = hn::Or3(unless(hn::Le(bias, splat(kFaintBias)), kNeeded),
                       unless(hn::Eq(bias, splat(0)), kBiased),
                       unless(hn::Eq(bias, splat(-kInfinity)), kVisible));
    if (i + kLanes > count) own = hn::IfThenElseZero(hn::FirstN(words, count - i), own);
    hn::StoreU(hn::Or(hn::LoadU(words, flags + i), own), words, flags + i);
    all = hn::Or(all, own);
  }
  return all;
}

std::uint8_t joined(hn::Vec<Words> flags) {
  const Words words;
  std::uint8_t all = 0;
  for (const std::uint8_t flag : {kNeeded, kBiased, kVisible}) {
    if (!hn::AllFalse(words, hn::TestBit(flags, hn::Set(words, flag)))) all |= flag;
  }
  return all;
}

/// The same as `add_flags` for a boolean mask, which has no faint keys.
void add_boolean_flags(const std::uint8_t* visible, int64_t count, std::uint8_t* flags) {
  const hn::ScalableTag<std::uint8_t> bytes;
  const auto lanes = static_cast<int64_t>(hn::Lanes(bytes));
  int64_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    const auto own = hn::IfThenElse(hn::Eq(hn::LoadU(bytes, visible + i), hn::Zero(bytes)),
                                    hn::Set(bytes, kBiased), hn::Set(bytes, kNeeded | kVisible));
    hn::StoreU(hn::Or(hn::LoadU(bytes, flags + i), own), bytes, flags + i);
  }
  for (; i < count; ++i) flags[i] |= visible[i] == 0 ? kBiased : kNeeded | kVisible;
}

/// Calls `add_row(query, keys, their flags)` for each row's part of some keys, and joins the flags.
template <class Flags>
void summarize_part(const HostCall& call, const Sequence& sequence, Range queries, Range part,
                    std::uint8_t* squares, const auto& add_row) {
  HWY_ALIGN Flags flags[kPartKeys + kLanes] = {};
  for (int64_t query = queries.begin; query < queries.end; ++query) {
    const Range keys = part & call.visible_keys(query, sequence);
    if (!keys.empty()) add_row(query, keys, flags + (keys.begin - part.begin));
  }
  for (int64_t key = 0; key < part.size(); key += kSquare) {
    Flags square = 0;
    for (int64_t i = 0; i < kSquare; ++i) square |= flags[key + i];
    squares[(part.begin + key) / kSquare] = static_cast<std::uint8_t>(square);
  }
}

void summarize_band(const HostCall& call, const TensorView& mask, const Sequence& sequence,
                    int64_t head, Range queries, std::uint8_t* squares) {
  const Range all{round_down(call.visible_keys(queries.begin, sequence).begin, kSquare),
                  call.visible_keys(queries.end - 1, sequence).end};
  std::uint8_t of_row[kSquare] = {};
  const auto add_booleans = [&](int64_t query, Range keys, std::uint8_t* flags) HWY_ATTR {
    const void* row = mask_address(mask, sequence, head, query, keys.begin);
    add_boolean_flags(static_cast<const std::uint8_t*>(row), keys.size(), flags);
  };
  const auto add_biases = [&](int64_t query, Range keys, std::uint32_t* flags) HWY_ATTR {
    HWY_ALIGN float biases[kPartKeys + kLanes];
    load_bias(mask, sequence, head, query, keys, biases);
    of_row[query - queries.begin] |= joined(add_flags(biases, keys.size(), flags));
  };
  for (int64_t first = all.begin; first < all.end; first += kPartKeys) {
    const Range part = Range{first, first + kPartKeys} & all;
    if (mask.dtype == DType::boolean && mask.strides[3] == 1) {
      summarize_part<std::uint8_t>(call, sequence, queries, part, squares, add_booleans);
    } else {
      summarize_part<std::uint32_t>(call, sequence, queries, part, squares, add_biases);
    }
  }
  const auto is_faint = [](std::uint8_t row) { return (row & (kNeeded | kVisible)) == kVisible; };
  if (std::ranges::none_of(of_row, is_faint)) return;
  for (int64_t square = all.begin / kSquare; square * kSquare < all.end; ++square) {
    if ((squares[square] & kVisible) != 0) squares[square] |= kNeeded;
  }
}

}  // namespace
}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::attn {

HWY_EXPORT(summarize_band);

MaskSummary::MaskSummary(const HostCall& call, int threads)
    : call_(call), heads_(call.mask.value().strides[1] == 0 ? 1 : call.heads) {
  int64_t most_queries = 0;
  for (int64_t index = 0; index < call.batch; ++index) {
    const Sequence sequence = sequence_at(call, index);
    most_queries = std::max(most_queries, sequence.queries);
    band_width_ = std::max(band_width_, ceil_div(sequence.keys, kSide));
  }
  const int64_t bands = heads_ * (call.q.shape[0] * call.queries / kSide + call.batch);
  if (band_width_ == 0 || bands > kMaxSummaryBytes / band_width_) return;
  squares_.resize(bands * band_width_);

  const int64_t bands_each = ceil_div(most_queries, kSide);
  // Starting threads takes longer than reading the mask of a short decode step.
  const int sharing = squares_.size() * std::min(most_queries, kSide) < 4096 ? 1 : threads;
  cpu::parallel_for(sharing, call.batch * heads_ * bands_each, [&](int64_t task) {
    const Sequence sequence = sequence_at(call, task / bands_each / heads_);
    const int64_t head = task / bands_each % heads_;
    const int64_t first = task % bands_each * kSide;
    if (first >= sequence.queries) return;
    HWY_DYNAMIC_DISPATCH(summarize_band)
    (call, call.mask.value(), sequence, head, {first, std::min(first + kSide, sequence.queries)},
     &squares_[band_at(sequence, head, first)]);
  });
}

/// A sequence's bands start at its first query, so each sequence may take one more than its share.
int64_t MaskSummary::band_at(const Sequence& sequence, int64_t head, int64_t query) const {
  const int64_t before = sequence.q_entry * call_.queries + sequence.first_query;
  return ((before / kSide + sequence.index + query / kSide) * heads_ + head) * band_width_;
}

MaskSummary::Sight MaskSummary::sight_of(const Sequence& sequence, int64_t kv_head, Range rows,
                                         Range keys) const {
  using HWY_NAMESPACE::kBiased;
  using HWY_NAMESPACE::kNeeded;
  if (squares_.empty() || keys.empty()) return {keys, {}};
  const int64_t group = call_.group();
  const int64_t first_band =
      band_at(sequence, heads_ == 1 ? 0 : kv_head * group, rows.begin / group);
  const int64_t last_band =
      band_at(sequence, heads_ == 1 ? 0 : kv_head * group, (rows.end - 1) / group);
  Range needed;
  Range plain;
  Range run;
  for (int64_t square = keys.begin / kSide; square * kSide < keys.end; ++square) {
    std::uint8_t flags = 0;
    for (int64_t band = first_band; band <= last_band; band += heads_ * band_width_) {
      for (int64_t head = 0; head < std::min(heads_, group); ++head) {
        flags |= squares_[band + head * band_width_ + square];
      }
    }
    if ((flags & kNeeded) == 0) continue;
    const Range own = Range{square * kSide, (square + 1) * kSide} & keys;
    needed = {needed.empty() ? own.begin : needed.begin, own.end};
    if ((flags & kBiased) != 0) continue;
    run = {run.end == own.begin ? run.begin : own.begin, own.end};
    if (run.size() > plain.size()) plain = run;
  }
  return {needed, plain};
}

}  // namespace flashmoon::attn
#endif

// Linear for many tokens on the CPU's matrix units, for every type of weight.
//
// x is rounded to bf16 once. A task turns a block of kSide weight rows at a time into a panel of
// bf16, which stays in the nearest cache while all the tokens pass it. q8 and q4 are dequantized
// there: integer tiles would have to stop for each block's scale, which costs more than they save.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/matrix_gemm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/pairs-inl.h"
#include "ops/cpu/linear-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {
namespace {

using cpu::kSide;
using cpu::Pair;
using cpu::Slabs;

// A panel of this many steps takes 32 KiB.
constexpr int64_t kBlockSteps = 512;
// Those steps of so many tokens, and a task's products for them, stay in the second-level cache.
constexpr int64_t kMaxTokens = 512;
constexpr int64_t kTasksPerThread = 4;

/// Up to kSide rows of one part of a weight, and up to kBlockSteps of their steps.
struct Block {
  const Operand* part;
  Range rows;
  Range steps;
};

/// One vector of a tile's rows, as kSidePairs rows of a panel.
template <int kBits>
HWY_INLINE void dequantize_strip(const Tile<kBits>& tile, int64_t row, Pair* to) {
  const Vec scales = load_scales(&tile.scales[row]);
  for (const auto& words : tile.words) {
    const auto word = hn::BitCast(kWords, hn::LoadU(hn::RebindToUnsigned<Floats>(), words + row));
    const auto value = [&](int i) HWY_ATTR {
      const auto on_top = hn::ShiftLeftSame(word, 32 - kBits - Tile<kBits>::shift_of(i));
      return hn::Mul(hn::ConvertTo(kFloats, hn::ShiftRight<32 - kBits>(on_top)), scales);
    };
    HWY_UNROLL(4)
    for (int i = 0; i < Tile<kBits>::kPerWord; i += 2, to += kSide) {
      store(pair_up(value(i), value(i + 1)), to);
    }
  }
}

/// panel [steps / 2][kSide]. Columns past a short block's end repeat earlier ones.
void make_panel(const Block& block, Pair* staged, Pair* panel) {
  const TensorView part = host(*block.part);
  const auto row_of = [&](int64_t column) {
    return std::min(block.rows.begin + column, block.rows.end - 1);
  };
  if (is_quantized(part.dtype)) {
    static_assert(kBlockWidth == kSide);
    for (int64_t column = 0; column < kSide; column += kLanes) {
      with_band(part, row_of(column) / kBandRows, [&](const auto* tiles) HWY_ATTR {
        for (int64_t step = block.steps.begin; step < block.steps.end; step += kSide) {
          dequantize_strip(tiles[step / kSide], column % kBandRows,
                           panel + (step - block.steps.begin) / 2 * kSide + column);
        }
      });
    }
    return;
  }
  const int64_t pairs = round_up(block.steps.size(), kSide) / 2;
  const int64_t pitch = cpu::padded_pitch(pairs);
  for (int64_t column = 0; column < kSide; ++column) {
    round_row(address_of(part, row_of(column), block.steps.begin), part.dtype, 1,
              block.steps.size(), {staged + column * pitch, 1});
  }
  transpose(staged, pitch, kSide, pairs, panel, kSide);
}

/// Asks memory for one of `shares` shares of a block.
void fetch_share(const Block& block, int64_t share, int64_t shares) {
  const TensorView part = host(*block.part);
  const auto fetch = [](const void* first, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += 64) fetch_far(static_cast<const std::byte*>(first) + at);
  };
  const auto share_of = [&](Range all) {
    return Range{all.begin + share * all.size() / shares,
                 all.begin + (share + 1) * all.size() / shares};
  };
  if (is_quantized(part.dtype)) {
    const Range own = share_of({block.steps.begin / kSide, block.steps.end / kSide});
    for (int64_t row = block.rows.begin; row < block.rows.end; row += kBandRows) {
      with_band(part, row / kBandRows,
                [&](const auto* tiles) { fetch(tiles + own.begin, own.size() * sizeof *tiles); });
    }
    return;
  }
  const Range own = share_of(block.rows);
  for (int64_t row = own.begin; row < own.end; ++row) {
    fetch(address_of(part, row, block.steps.begin), block.steps.size() * size_of(part.dtype));
  }
}

/// A task's products with some tokens.
class Multiplication {
 public:
  Multiplication(const Linear& op, const Task& task, Slabs x, Range tokens)
      : op_(op),
        task_(task),
        x_(x),
        tokens_(tokens),
        units_(*cpu::matrix_units()),
        panels_(ceil_div(task.rows.size(), kSide)),
        matrices_(op.gate.empty() ? 1 : 2),
        pitch_(cpu::padded_pitch(matrices_ * panels_ * kSide)) {
    std::tie(staged_, panel_, products_) = std::tuple_cat(cpu::task_scratch().arrays(
        kSide * cpu::padded_pitch(kBlockSteps / 2), kBlockSteps / 2 * kSide, x.rows * pitch_));
  }

  void run() {
    const int64_t across = matrices_ * panels_;
    const int64_t count = across * ceil_div(op_.x.shape[1], kBlockSteps);
    const int64_t squares = x_.rows / kSide;
    for (int64_t index = 0; index < count; ++index) {
      const Block now = block(index);
      make_panel(now, staged_, panel_);
      for (int64_t square = 0; square < squares; ++square) {
        if (index + 1 < count) fetch_share(block(index + 1), square, squares);
        const int64_t token = square * kSide;
        units_.multiply({x_.from(token, now.steps.begin), panel_,
                         products_ + token * pitch_ + index % across * kSide, pitch_,
                         std::min(kSide, tokens_.size() - token), now.steps.size(),
                         now.steps.begin > 0});
      }
    }
    for (int64_t token = 0; token < tokens_.size(); ++token) {
      const float* row = products_ + token * pitch_;
      finish(op_, task_, tokens_.begin + token, row, row + panels_ * kSide);
    }
  }

 private:
  /// Blocks of the same steps come together, so that those steps of x are fetched once.
  Block block(int64_t index) const {
    const Weight& weight = index / panels_ % matrices_ == 0 ? op_.weight : op_.gate;
    const int64_t row = task_.rows.begin + index % panels_ * kSide;
    const int64_t step = index / panels_ / matrices_ * kBlockSteps;
    return {&weight[task_.part],
            Range{row, row + kSide} & task_.rows,
            {step, std::min(step + kBlockSteps, op_.x.shape[1])}};
  }

  const Linear& op_;
  const Task& task_;
  Slabs x_;
  Range tokens_;
  cpu::UnitsInUse units_;
  int64_t panels_;
  int64_t matrices_;
  int64_t pitch_;
  Pair* staged_ = nullptr;
  Pair* panel_ = nullptr;
  float* products_ = nullptr;  // [tokens][pitch]: the weight's, and then the gate's
};

void round_inputs(const Linear& op, Range tokens, const float* norm_weight, Slabs x, int threads) {
  constexpr int64_t kTokensPerTask = 8;
  const int64_t width = op.x.shape[1];
  cpu::parallel_for(threads, ceil_div(tokens.size(), kTokensPerTask), [&](int64_t task) HWY_ATTR {
    const auto [normed] = cpu::task_scratch().arrays(width);
    const int64_t end = std::min((task + 1) * kTokensPerTask, tokens.size());
    for (int64_t token = task * kTokensPerTask; token < end; ++token) {
      const float* row = floats(op.x, tokens.begin + token);
      if (op.norm) normalize(row, width, norm_weight, op.norm->epsilon, normed);
      round_row(op.norm ? normed : row, DType::f32, 1, width, x.from(token));
    }
  });
}

void matrix_gemm(const Linear& op, int threads) {
  const int64_t all_tokens = op.x.shape[0];
  const int64_t width = op.x.shape[1];
  const int64_t at_once = round_up(ceil_div(all_tokens, ceil_div(all_tokens, kMaxTokens)), kSide);
  const auto [norm_weight, pairs] =
      cpu::call_scratch().arrays(width, at_once * round_up(width, kSide) / 2);
  if (op.norm) widen_vector(op.norm->weight, norm_weight);

  const int64_t sharing = round_up(ceil_div(rows_of(op.weight), kTasksPerThread * threads), kSide);
  const int64_t task_rows = std::min(sharing, kMaxTaskRows / (op.gate.empty() ? 1 : 2));
  for (int64_t first = 0; first < all_tokens; first += at_once) {
    const Range tokens{first, std::min(first + at_once, all_tokens)};
    const Slabs x{pairs, round_up(tokens.size(), kSide)};
    round_inputs(op, tokens, norm_weight, x, threads);
    for_each_task(
        op.weight, [](DType) { return true; }, task_rows, threads,
        [&](const Task& task) HWY_ATTR { Multiplication(op, task, x, tokens).run(); });
  }
}

}  // namespace
}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::ops {

HWY_EXPORT(matrix_gemm);

bool suits_matrix_units(const Linear& op) {
  const cpu::MatrixUnits* units = op.precision == Precision::fast ? cpu::matrix_units() : nullptr;
  if (units == nullptr) return false;
  // Fewer tokens do not repay making the panels. The integer kernel has twice f32's speed too.
  const bool is_close =
      units->speed <= 2 && std::ranges::all_of(op.weight, is_quantized, &Operand::dtype);
  return op.x.shape[0] >= (is_close ? 96 : 8);
}

void linear_on_matrix_units(const Linear& op, int threads) {
  HWY_DYNAMIC_DISPATCH(matrix_gemm)(op, threads);
}

}  // namespace flashmoon::ops
#endif

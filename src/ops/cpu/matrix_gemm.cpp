// Linear for many tokens on the CPU's matrix units, for every type of weight.
//
// x is rounded to bf16 once. A task turns each kSide of its weight rows into a panel of bf16, and
// these stay in the second-level cache while all the tokens pass them. Quantized weights are
// dequantized there: integer tiles would have to stop for each block's scale, which costs more than
// they save.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/matrix_gemm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/pairs-inl.h"
#include "ops/cpu/linear-inl.h"
#include "ops/cpu/strips-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {
namespace {

using cpu::kSide;
using cpu::kSidePairs;
using cpu::Pair;
using cpu::Slabs;

// The largest task's panels take 512 KiB, and so do its sums.
constexpr int64_t kBlockSteps = 1024;
constexpr int64_t kMaxTokens = 512;
// Each task reads all of x, so they are few.
constexpr int64_t kTasksPerThread = 2;
constexpr int64_t kFewTaskRows = 128;

/// What a panel is made of: the first kSide of `rows`, and up to kBlockSteps of their steps.
struct Block {
  TensorView part;
  Range rows;
  Range steps;

  /// Columns past a short block's end repeat its last row.
  int64_t row(int64_t column) const { return std::min(rows.begin + column, rows.end - 1); }
};

/// These steps of a strip, from `row` of the band, as columns of a panel.
template <Packing kPacking>
HWY_NOINLINE void dequantize_strip(Band<kPacking> band, std::size_t row, Range steps, Pair* to) {
  for (int64_t step = steps.begin; step < steps.end; step += kPacking.span_width()) {
    const Strip strip(band, step / kPacking.span_width(), row);
    HWY_UNROLL(1)
    for (std::size_t tile = 0; tile < kPacking.span_tiles; ++tile) {
      const Scaling scaling = strip.scaling(tile);
      HWY_UNROLL(16)
      for (int pair = 0; pair < kBlockPairs; ++pair, to += kSide) {
        const Vec scale = pair < kBlockPairs / kPacking.groups() ? scaling.first : scaling.second;
        const Vec offset =
            kPacking.has_offset() ? scaling.second : hn::Mul(scale, splat(-kPacking.zero()));
        const Words both = hn::BitCast(kWords, strip.raised_levels(tile, pair));
        const Vec even = hn::ConvertTo(kFloats, hn::And(both, hn::Set(kWords, 0xffff)));
        const Vec odd = hn::ConvertTo(kFloats, hn::ShiftRight<16>(both));
        store(pair_up(mul_add(even, scale, offset), mul_add(odd, scale, offset)), to);
      }
    }
  }
}

void dequantize_panel(const Block& block, Pair* panel) {
  for (int64_t column = 0; column < kSide; column += kLanes) {
    with_band(block.part, block.row(column) / kBandRows, [&](auto band) HWY_ATTR {
      dequantize_strip(band, column % kBandRows, block.steps, panel + column);
    });
  }
}

template <class T>
void round_panel(const Block& block, const T* first_step, Pair* panel) {
  const auto row = [&](int64_t column) {
    return first_step + block.row(column) * block.part.strides[0];
  };
  const int64_t whole = round_down(block.steps.size(), kSide);
  for (int64_t column = 0; column < kSide; column += kLanes) {
    const T* rows[kLanes];
    for (int i = 0; i < kLanes; ++i) rows[i] = row(column + i);
    for (int64_t step = 0; step < whole; step += 2 * kLanes) {
      transpose_square([&](int i) HWY_ATTR { return load_pairs(rows[i] + step); },
                       panel + step / 2 * kSide + column, kSide);
    }
  }
  if (whole == block.steps.size()) return;
  HWY_ALIGN Pair rest[kSide * kSidePairs];
  for (int64_t column = 0; column < kSide; ++column) {
    round_row(row(column) + whole, block.part.dtype, 1, block.steps.size() - whole,
              {rest + column * kSidePairs, 1});
  }
  transpose(rest, kSidePairs, kSide, kSidePairs, panel + whole / 2 * kSide, kSide);
}

/// panel [steps / 2][kSide].
void make_panel(const Block& block, Pair* panel) {
  if (is_quantized(block.part.dtype)) return dequantize_panel(block, panel);
  with_type(address_of(block.part, 0, block.steps.begin), block.part.dtype,
            [&](const auto* first_step) HWY_ATTR { round_panel(block, first_step, panel); });
}

/// x in bf16. Each kSide tokens lie together, so that a product reads one run of memory.
struct Inputs {
  Pair* data;
  int64_t steps;

  Slabs from(int64_t token, int64_t step = 0) const {
    return Slabs{data + round_down(token, kSide) * steps / 2, kSide}.from(token % kSide, step);
  }
};

/// One task's outputs for some tokens.
void multiply_task(const Linear& op, const Task& task, Inputs x, Range tokens) {
  const int64_t width = op.x.shape[1];
  // The products of a token are the weight's, and then the gate's.
  const int64_t gate_column = round_up(task.rows.size(), kSide);
  const int64_t columns = op.gate.empty() ? gate_column : 2 * gate_column;
  const int64_t pitch = cpu::padded_pitch(columns);
  // Sums that wait for no further block all pass through one place, in the nearest cache.
  const bool sums_wait = width > kBlockSteps;
  const auto [panels, sums] = cpu::task_scratch().arrays(
      columns * kBlockSteps / 2, (sums_wait ? round_up(tokens.size(), kSide) : kSide) * pitch);
  const cpu::UnitsInUse units(*cpu::matrix_units());

  for (int64_t step = 0; step < width; step += kBlockSteps) {
    const Range steps{step, std::min(step + kBlockSteps, width)};
    for (int64_t column = 0; column < columns; column += kSide) {
      const Weight& weight = column < gate_column ? op.weight : op.gate;
      const Range rows{task.rows.begin + column % gate_column, task.rows.end};
      make_panel({host(weight[task.part]), rows, steps}, panels + column * kBlockSteps / 2);
    }
    for (int64_t token = 0; token < tokens.size(); token += kSide) {
      float* const products = sums_wait ? sums + token * pitch : sums;
      const int64_t count = std::min(kSide, tokens.size() - token);
      for (int64_t column = 0; column < columns; column += kSide) {
        units.multiply({x.from(token, step), panels + column * kBlockSteps / 2, products + column,
                        pitch, count, steps.size(), step > 0});
      }
      if (steps.end < width) continue;
      for (int64_t i = 0; i < count; ++i) {
        const float* row = products + i * pitch;
        finish(op, task, tokens.begin + token + i, row, row + gate_column);
      }
    }
  }
}

void round_inputs(const Linear& op, Range tokens, const float* norm_weight, Inputs x, int threads) {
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
  // Where so many threads share the weight that each has few rows, they share the tokens too.
  const int64_t shares = task_rows <= kFewTaskRows && at_once > kMaxTokens / 2 ? 2 : 1;
  const int64_t span = round_up(ceil_div(at_once, shares), kSide);
  for (int64_t first = 0; first < all_tokens; first += at_once) {
    const Range tokens{first, std::min(first + at_once, all_tokens)};
    const Inputs x{pairs, round_up(width, kSide)};
    round_inputs(op, tokens, norm_weight, x, threads);
    const auto multiply = [&](const Task& task) HWY_ATTR {
      const int64_t skipped = task.copy * span;
      multiply_task(op, task, {x.from(skipped).data, x.steps},
                    tokens & Range{first + skipped, first + skipped + span});
    };
    for_each_task(op.weight, [](DType) { return true; }, task_rows, threads, multiply, shares);
  }
}

}  // namespace
}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::ops {

HWY_EXPORT(matrix_gemm);

bool suits_matrix_units(const Linear& op) {
  if (!cpu::uses_matrix_units(op.precision)) return false;
  // Fewer tokens do not repay making the panels. The integer kernel has twice f32's speed too.
  const bool is_integer = std::ranges::all_of(op.weight, is_quantized, &Operand::dtype);
  const bool is_close = is_integer && cpu::matrix_units()->speed <= 2;
  return op.x.shape[0] >= (is_close ? 96 : is_integer ? 8 : 13);
}

void linear_on_matrix_units(const Linear& op, int threads) {
  HWY_DYNAMIC_DISPATCH(matrix_gemm)(op, threads);
}

}  // namespace flashmoon::ops
#endif

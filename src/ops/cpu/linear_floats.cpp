// Linear on the CPU, for weights of f32, f16 and bf16.
//
// GEMV, for one token, is bound by reading them: it takes dot products with the weights in place.
// For a few tokens, a tile of such products shares its loads and its widening.
//
// GEMM puts the tokens in the SIMD lanes, as attention does its queries: x is transposed
// into panels once, and a task widens a few weight rows to f32 and runs every panel past them.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/linear_floats.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "cpu/panel-inl.h"
#include "ops/cpu/linear-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {
namespace {

// A panel's share of the summed axis stays in a near cache while the rows pass it.
constexpr int64_t kBlockSteps = 256;

// A core has more of memory's lines on their way when it reads in several places at once.
constexpr int kStreams = 8;
constexpr int64_t kLinesAhead = 8;
static_assert(kTaskRows % kStreams == 0);

template <class T>
HWY_INLINE std::array<float, kStreams> dots_with(const T* (&rows)[kStreams], DType dtype,
                                                 const float* x, int64_t width) {
  constexpr int64_t kLine = 64 / sizeof(T);
  Vec sums[kStreams];
  for (Vec& sum : sums) sum = splat(0);
  std::ptrdiff_t i = 0;
  for (; i + kLine <= width; i += kLine) {
    for (const T* row : rows) hwy::Prefetch(row + i + kLinesAhead * kLine);
    for (int at = 0; at < kLine; at += kLanes) {
      const Vec inputs = load(x + i + at);
      HWY_UNROLL(8)
      for (int row = 0; row < kStreams; ++row) {
        sums[row] = mul_add(load(rows[row] + i + at), inputs, sums[row]);
      }
    }
  }
  for (; i < width; i += kLanes) {
    HWY_ALIGN float rest[kStreams][kLanes];
    for (int row = 0; row < kStreams; ++row) {
      widen(rows[row] + i, dtype, 1, std::min<int64_t>(kLanes, width - i), rest[row]);
    }
    for (int row = 0; row < kStreams; ++row) {
      sums[row] = mul_add(load(rest[row]), load(x + i), sums[row]);
    }
  }
  std::array<float, kStreams> dots{};
  for (int row = 0; row < kStreams; row += 4) {
    hn::StoreU(sums_of(sums[row], sums[row + 1], sums[row + 2], sums[row + 3]), kQuads, &dots[row]);
  }
  return dots;
}

/// products [kTaskRows] = x · rows of the part.
void dot_rows(const Operand& part, Range rows, const float* x, float* products) {
  const int64_t run = ceil_div(rows.size(), kStreams);
  with_type(part.data.host.get(), part.dtype, [&]<class T>(const T* data) HWY_ATTR {
    for (int64_t first = 0; first < run; ++first) {
      const T* streams[kStreams];
      for (int i = 0; i < kStreams; ++i) {
        streams[i] = data + std::min(rows.begin + first + i * run, rows.end - 1) * part.strides[0];
      }
      const auto dots = dots_with(streams, part.dtype, x, part.shape[1]);
      for (int i = 0; i < kStreams; ++i) products[first + i * run] = dots[i];
    }
  });
}

// A tile's sums, a vector of each of its rows, and one of x fill the registers.
constexpr int kTileTokens = 4;
constexpr int kTileRows = kManyRegisters ? 6 : 3;
static_assert(kTaskRows % kTileRows == 0);
// With more, x no longer stays in a near cache.
constexpr int64_t kMostTiledTokens = std::min<int64_t>(4 * kPanel, 64);
constexpr int64_t kBytesAhead = 4096;

// A step takes two vectors of a row. Those of bf16 are its even and its odd elements, which are the
// halves of its words, and so are widened without moving between lanes.
constexpr int64_t kStep = 2 * kLanes;

template <class T>
HWY_INLINE Vec load_half(const T* step, int half) {
  if constexpr (std::same_as<T, hwy::bfloat16_t>) {
    const hn::Repartition<std::uint8_t, Floats> bytes;
    const auto words =
        hn::BitCast(kWords, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(step)));
    return hn::BitCast(
        kFloats, half == 0 ? hn::ShiftLeft<16>(words) : hn::And(words, hn::Set(kWords, -0x10000)));
  } else {
    return load(step + half * kLanes);
  }
}

/// x in groups of tokens, each as [steps][2][kTileTokens][kLanes], so that a tile reads it in
/// order.
struct TokenGroups {
  float* in_order;
  float* even_and_odd;
  int64_t count;
  int64_t width;

  float* at(DType weights, int64_t group) const {
    return (weights == DType::bf16 ? even_and_odd : in_order) + group * kTileTokens * width;
  }
};

/// What a tile asks memory for, `step` bytes apart, as it goes.
struct Lookahead {
  const std::byte* next;
  std::ptrdiff_t step;
};

/// products [kTileTokens][kTaskRows] = a group of x · the rows.
template <class T>
HWY_INLINE void dot_tile(const T* (&rows)[kTileRows], const float* x, int64_t width,
                         Lookahead& ahead, float* products) {
  Vec sums[kTileRows][kTileTokens];
  for (auto& of_row : sums) std::fill_n(of_row, kTileTokens, splat(0));
  const auto add = [&](const auto& step_of) HWY_ATTR {
    HWY_UNROLL(2)
    for (int half = 0; half < 2; ++half) {
      Vec weights[kTileRows];
      HWY_UNROLL(6)
      for (int row = 0; row < kTileRows; ++row) weights[row] = load_half(step_of(row), half);
      HWY_UNROLL(4)
      for (int token = 0; token < kTileTokens; ++token, x += kLanes) {
        const Vec inputs = load(x);
        HWY_UNROLL(6)
        for (int row = 0; row < kTileRows; ++row) {
          sums[row][token] = mul_add(weights[row], inputs, sums[row][token]);
        }
      }
      // There are no registers in which to keep the words for the other half.
      HWY_FENCE;
    }
  };
  constexpr int kLinesEachStep = ceil_div(kTileRows * kStep * sizeof(T), 64);
  std::ptrdiff_t i = 0;
  HWY_UNROLL(1)
  for (; i + kStep <= width; i += kStep) {
    for (int line = 0; line < kLinesEachStep; ++line) hwy::Prefetch(ahead.next + 64 * line);
    ahead.next += ahead.step;
    add([&](int row) { return rows[row] + i; });
  }
  if (i < width) {
    T rest[kTileRows][kStep] = {};
    for (int row = 0; row < kTileRows; ++row)
      hwy::CopyBytes(rows[row] + i, rest[row], (width - i) * sizeof(T));
    add([&](int row) { return &rest[row][0]; });
  }
  for (int row = 0; row < kTileRows; ++row) {
    std::array<float, kTileTokens> dots{};
    hn::StoreU(sums_of(sums[row][0], sums[row][1], sums[row][2], sums[row][3]), kQuads,
               dots.data());
    for (int token = 0; token < kTileTokens; ++token)
      products[token * kTaskRows + row] = dots[token];
  }
}

/// products [tokens][kTaskRows] = x · rows of the part. Memory is kept busy throughout: the groups
/// that take a tile's rows fetch the next tile's between them.
void dot_tiles(const Operand& part, Range rows, const TokenGroups& x, float* products) {
  with_type(part.data.host.get(), part.dtype, [&]<class T>(const T* data) HWY_ATTR {
    const int64_t pitch = part.strides[0];
    for (int64_t first = rows.begin; first < rows.end; first += kTileRows) {
      const T* tile[kTileRows];
      for (int i = 0; i < kTileRows; ++i)
        tile[i] = data + std::min(first + i, rows.end - 1) * pitch;
      const auto* end = reinterpret_cast<const std::byte*>(tile[kTileRows - 1] + pitch);
      Lookahead ahead{end + kBytesAhead, static_cast<std::ptrdiff_t>(
                                             ceil_div(kTileRows * kStep * sizeof(T), x.count))};
      for (int64_t group = 0; group < x.count; ++group) {
        dot_tile(tile, x.at(part.dtype, group), part.shape[1], ahead,
                 products + group * kTileTokens * kTaskRows + first - rows.begin);
      }
    }
  });
}

void gemv(const Linear& op, int threads, const float* norm_weight, float* inputs) {
  load_input(op, 0, norm_weight, inputs);
  multiply_and_finish(op, is_storage_float, threads,
                      [&](const Operand& part, Range rows, float* products)
                          HWY_ATTR { dot_rows(part, rows, inputs, products); });
}

/// A short last group repeats the last token.
void tiled_gemv(const Linear& op, int threads, const float* norm_weight, const TokenGroups& x) {
  const auto [row] = cpu::task_scratch().arrays(x.width);
  store(splat(0), row + x.width - kLanes);
  for (int64_t token = 0; token < x.count * kTileTokens; ++token) {
    if (token < op.x.shape[0]) load_input(op, token, norm_weight, row);
    const int64_t start =
        token / kTileTokens * kTileTokens * x.width + token % kTileTokens * kLanes;
    for (int64_t i = 0; i < x.width; i += kStep) {
      const Vec low = load(row + i);
      const Vec high = load(row + i + kLanes);
      const int64_t first = start + i * kTileTokens;
      const int64_t second = first + kTileTokens * kLanes;
      store(low, x.in_order + first);
      store(high, x.in_order + second);
      store(hn::ConcatEven(kFloats, high, low), x.even_and_odd + first);
      store(hn::ConcatOdd(kFloats, high, low), x.even_and_odd + second);
    }
  }
  multiply_and_finish(op, is_storage_float, threads,
                      [&](const Operand& part, Range rows, float* products)
                          HWY_ATTR { dot_tiles(part, rows, x, products); });
}

/// x as [count][steps][kPanel]. A short last panel repeats the last token.
struct Panels {
  float* data;
  int64_t count;
  int64_t steps;

  float* at(int64_t panel, int64_t step = 0) const {
    return data + (panel * steps + step) * kPanel;
  }
};

/// products [panels][kTaskRows][kPanel] = `rows` of a weight, `stride` apart · panels.
template <class T>
void multiply_rows(const T* weight, DType dtype, int64_t rows, int64_t width, int64_t stride,
                   const Panels& panels, float* widened, float* products) {
  constexpr int64_t kPitch = cpu::padded_pitch(kBlockSteps);
  HWY_ALIGN float ones[kPanel];
  std::fill_n(ones, kPanel, 1.0F);
  const int64_t share = ceil_div(rows, panels.count);
  for (int64_t first = 0; first < width; first += kBlockSteps) {
    const int64_t steps = std::min(kBlockSteps, width - first);
    for (int64_t row = 0; row < rows; ++row)
      widen(weight + row * stride + first, dtype, 1, steps, widened + row * kPitch);
    for (int64_t panel = 0; panel < panels.count; ++panel) {
      // Each panel fetches its share of the next weights, which are too scattered to be foreseen.
      for (int64_t row = panel * share; row < std::min((panel + 1) * share, rows); ++row) {
        for (int64_t at = first + steps; at < std::min(first + 2 * steps, width);
             at += 64 / sizeof(T)) {
          hwy::Prefetch(weight + row * stride + at);
        }
      }
      multiply_panel({widened, kPitch, 1}, rows, panels.at(panel, first), steps,
                     products + panel * kTaskRows * kPanel, first == 0 ? nullptr : ones);
    }
  }
}

void multiply_rows(const Operand& part, Range rows, const Panels& panels, float* widened,
                   float* products) {
  with_type(part.data.host.get(), part.dtype, [&](const auto* data) HWY_ATTR {
    multiply_rows(data + rows.begin * part.strides[0], part.dtype, rows.size(), part.shape[1],
                  part.strides[0], panels, widened, products);
  });
}

void gemm(const Linear& op, int threads, const float* norm_weight, const Panels& panels) {
  const int64_t tokens = op.x.shape[0];
  cpu::parallel_for(threads, panels.count, [&](int64_t panel) HWY_ATTR {
    const int64_t pitch = cpu::padded_pitch(panels.steps);
    const auto [rows] = cpu::task_scratch().arrays(kPanel * pitch);
    for (int64_t lane = 0; lane < kPanel; ++lane) {
      load_input(op, std::min(panel * kPanel + lane, tokens - 1), norm_weight, rows + lane * pitch);
    }
    transpose(rows, pitch, kPanel, panels.steps, panels.at(panel), kPanel);
  });

  for_each_task(op.weight, is_storage_float, kTaskRows, threads, [&](const Task& task) HWY_ATTR {
    constexpr int64_t kTile = kTaskRows * kPanel;
    const auto [widened, products, gates, by_token] =
        cpu::task_scratch().arrays(kTaskRows * cpu::padded_pitch(kBlockSteps), panels.count * kTile,
                                   panels.count * kTile, 2 * kTile);
    const bool gated = !op.gate.empty();
    multiply_rows(op.weight[task.part], task.rows, panels, widened, products);
    if (gated) multiply_rows(op.gate[task.part], task.rows, panels, widened, gates);
    for (int64_t panel = 0; panel < panels.count; ++panel) {
      transpose(products + panel * kTile, kPanel, kTaskRows, kPanel, by_token, kTaskRows);
      if (gated)
        transpose(gates + panel * kTile, kPanel, kTaskRows, kPanel, by_token + kTile, kTaskRows);
      for (int64_t lane = 0; lane < std::min(kPanel, tokens - panel * kPanel); ++lane) {
        const float* row = by_token + lane * kTaskRows;
        finish(op, task, panel * kPanel + lane, row, row + kTile);
      }
    }
  });
}

void linear(const Linear& op, int threads) {
  const int64_t tokens = op.x.shape[0];
  const int64_t width = round_up(op.x.shape[1], kLanes);
  const int64_t grouped = round_up(tokens, kTileTokens);
  const int64_t panelled = round_up(tokens, kPanel);
  const bool is_tiled = tokens <= kMostTiledTokens;
  const int64_t stepped = round_up(width, kStep);
  const auto [norm_weight, inputs] =
      cpu::call_scratch().arrays(width, is_tiled ? 2 * grouped * stepped : panelled * width);
  if (op.norm) widen_vector(op.norm->weight, norm_weight);
  if (tokens == 1) {
    gemv(op, threads, norm_weight, inputs);
  } else if (is_tiled) {
    tiled_gemv(op, threads, norm_weight,
               {inputs, inputs + grouped * stepped, grouped / kTileTokens, stepped});
  } else {
    gemm(op, threads, norm_weight, {inputs, panelled / kPanel, width});
  }
}

}  // namespace
}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::ops {

HWY_EXPORT(linear);

void linear_on_floats(const Linear& op, int threads) { HWY_DYNAMIC_DISPATCH(linear)(op, threads); }

}  // namespace flashmoon::ops
#endif

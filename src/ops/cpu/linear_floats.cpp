// Linear on the CPU, for weights of f32, f16 and bf16.
//
// GEMV, for a few tokens, is bound by reading them: it takes dot products with the weights in
// place. GEMM puts the tokens in the SIMD lanes, as attention does its queries: x is transposed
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

/// products [tokens][kTaskRows] = x [tokens][pitch] · rows of the part.
void dot_rows(const Operand& part, Range rows, const float* x, int64_t pitch, int64_t tokens,
              float* products) {
  const int64_t run = ceil_div(rows.size(), kStreams);
  with_type(part.data.host.get(), part.dtype, [&]<class T>(const T* data) HWY_ATTR {
    for (int64_t first = 0; first < run; ++first) {
      const T* streams[kStreams];
      for (int i = 0; i < kStreams; ++i) {
        streams[i] = data + std::min(rows.begin + first + i * run, rows.end - 1) * part.strides[0];
      }
      for (int64_t token = 0; token < tokens; ++token) {
        const auto dots = dots_with(streams, part.dtype, x + token * pitch, part.shape[1]);
        for (int i = 0; i < kStreams; ++i) products[token * kTaskRows + first + i * run] = dots[i];
      }
    }
  });
}

void gemv(const Linear& op, int threads, const float* norm_weight, float* inputs) {
  const int64_t tokens = op.x.shape[0];
  const int64_t pitch = round_up(op.x.shape[1], kLanes);
  for (int64_t token = 0; token < tokens; ++token) {
    load_input(op, token, norm_weight, inputs + token * pitch);
  }
  multiply_and_finish(op, is_storage_float, threads,
                      [&](const Operand& part, Range rows, float* products)
                          HWY_ATTR { dot_rows(part, rows, inputs, pitch, tokens, products); });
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
  const bool few = 3 * tokens <= kPanel;
  const auto [norm_weight, inputs] =
      cpu::call_scratch().arrays(width, (few ? tokens : round_up(tokens, kPanel)) * width);
  if (op.norm) widen_vector(op.norm->weight, norm_weight);
  if (few) {
    gemv(op, threads, norm_weight, inputs);
  } else {
    gemm(op, threads, norm_weight, {inputs, ceil_div(tokens, kPanel), width});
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

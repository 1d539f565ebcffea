#include "bench/naive.h"

#include <cmath>
#include <numeric>

#include "attention/slices.h"
#include "bench_wgsl.h"
#include "cpu/parallel.h"

namespace flashmoon::bench {
namespace {

void naive_row(const attn::HostCall& call, int64_t b, int64_t h, int64_t i, float* row) {
  const auto* query = static_cast<const float*>(address_of(call.q, b, h, i));
  const auto* keys = static_cast<const float*>(address_of(call.k, b, h / call.group()));
  const auto* values = static_cast<const float*>(address_of(call.v, b, h / call.group()));
  auto* out = static_cast<float*>(address_of(call.out, b, h, i));
  const std::span scores(row, call.visible_keys(i, call.whole()).end);

  for (int64_t j = 0; j < std::ssize(scores); ++j) {
    const float dot = std::inner_product(query, query + call.depth, keys + j * call.depth, 0.0F);
    scores[j] = dot * static_cast<float>(call.scale);
  }
  const float max = std::ranges::max(scores);
  for (float& score : scores) score = std::exp(score - max);
  const float sum = std::accumulate(scores.begin(), scores.end(), 0.0F);
  std::fill_n(out, call.value_depth, 0.0F);
  for (int64_t j = 0; j < std::ssize(scores); ++j) {
    const float weight = scores[j] / sum;
    for (int64_t d = 0; d < call.value_depth; ++d)
      out[d] += weight * values[j * call.value_depth + d];
  }
}

Layout scores_of(const attn::Problem& problem) {
  return {DType::f32, {problem.batch, problem.heads, problem.queries, problem.keys}};
}

void append_naive(gpu::Plan& plan, const attn::ResidentCall& call, const gpu::Buffer& memory) {
  if (4 * scores_of(call).elements() > memory.size() && call.batch * call.heads > 1) {
    for (const auto& half : halves_of(call)) append_naive(plan, half, memory);
    return;
  }
  constexpr int64_t kThreads = 64;
  const gpu::TensorView scores(memory, DType::f32, scores_of(call).shape);
  const int64_t rows = call.batch * call.heads * call.queries;
  const auto launch = [&](const char* label, std::string_view kernel) {
    gpu::Launch stage(plan.device, label, {kThreads, kThreads});
    stage.uniform("heads", call.heads)
        .uniform("group", call.group())
        .uniform("queries", call.queries)
        .uniform("keys", call.keys)
        .uniform("right", call.right)
        .uniform_float("scale", call.scale)
        .include(wgsl::naive_rows)
        .include(kernel);
    return stage;
  };
  const auto grain = gpu::Grain::elements;
  launch("naive scores", wgsl::naive_scores)
      .reads("q", call.q, grain)
      .reads("k", call.k, grain)
      .writes("scores", scores, grain)
      .append_to(plan, rows, 10 * call.flops());
  launch("naive softmax", wgsl::naive_weigh)
      .reads("scores", scores, grain)
      .reads("v", call.v, grain)
      .writes("out", call.out, grain)
      .append_to(plan, rows, 10 * call.flops());
}

}  // namespace

void naive_attention(const attn::HostCall& call) {
  const int64_t threads = cpu::resolve_threads(call.threads);
  // Enough heads at once to give each thread rows.
  const int64_t rows = call.batch * call.heads * call.queries;
  const int64_t stored = std::min(rows, std::max(call.queries, 16 * threads));
  std::vector<float> scores(stored * call.keys);
  for (int64_t first = 0; first < rows; first += stored) {
    cpu::parallel_for(
        static_cast<int>(threads), std::min(stored, rows - first), [&](int64_t index) {
          const int64_t head = (first + index) / call.queries;
          naive_row(call, head / call.heads, head % call.heads, (first + index) % call.queries,
                    scores.data() + index * call.keys);
        });
  }
}

std::vector<gpu::Dispatch> prepare_naive_attention(const gpu::Device& device,
                                                   const attn::ResidentCall& call) {
  const int64_t most = std::min<int64_t>(device.limits().binding_bytes, 512 << 20);
  const int64_t bytes =
      std::max(std::min(4 * scores_of(call).elements(), most), 4 * call.queries * call.keys);
  gpu::Plan plan{device};
  append_naive(plan, call, device.alloc(bytes));
  return plan.dispatches;
}

}  // namespace flashmoon::bench

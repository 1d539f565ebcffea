#include "ops/gpu/kernels.h"
#include "ops_wgsl.h"

namespace flashmoon::ops {

void append_kernels(gpu::Plan& plan, const Sample& op) {
  using gpu::Grain;
  // Both shaders keep a bit for each token of a chunk in one word.
  constexpr int64_t kChunk = 32;
  constexpr int64_t kScoreThreads = 64;
  const Sampling& sampling = op.sampling;
  const int64_t chunks = ceil_div(op.logits.shape[0], kChunk);
  const gpu::TensorView scores = plan.scratch({chunks, kChunk});
  const gpu::TensorView summaries = plan.device.alloc(DType::f32, {4 * chunks});

  gpu::Launch(plan.device, "sample scores", {kScoreThreads})
      .constant("CHUNK_QUADS", kChunk / 4)
      .flag("PENALTY", sampling.repetition_penalty != 1)
      .uniform_float("penalty", sampling.repetition_penalty)
      .reads("logits", resident(op.logits))
      .reads("tokens", resident(op.tokens), Grain::elements)
      .reads("length", resident(op.length), Grain::elements)
      .reads("allowed", resident(op.allowed), Grain::elements)
      .writes("scores", scores)
      .writes("summaries", summaries)
      .include(wgsl::position)
      .include(wgsl::scores)
      .append_to(plan, ceil_div(chunks, kScoreThreads));

  const int64_t threads = plan.device.limits().workgroup_threads >= 512 ? 512 : 256;
  gpu::Launch(plan.device, "sample choose", {threads, threads})
      .constant("CHUNK_QUADS", kChunk / 4)
      .flag("GREEDY", sampling.temperature == 0)
      .uniform("chunks", chunks)
      .uniform("top_k", sampling.top_k < op.logits.shape[0] ? sampling.top_k : 0)
      .uniform("seed", fold_seed(sampling.seed))
      .uniform_float("temperature", std::max(sampling.temperature, 1e-30))
      .uniform_float("top_p", sampling.top_p)
      .reads("logits", resident(op.logits), Grain::elements)
      .reads("scores", scores)
      .reads("summaries", summaries)
      .reads("length", resident(op.length), Grain::elements)
      .writes("tokens", resident(op.tokens), Grain::elements)
      .writes("logprob", resident(op.logprob), Grain::elements)
      .include(wgsl::position)
      .include(wgsl::choose)
      .append_to(plan, 1);
}

}  // namespace flashmoon::ops

#include <bit>

#include "ops/gpu/kernels.h"
#include "ops_wgsl.h"

namespace flashmoon::ops {

void append_kernels(gpu::Plan& plan, const Sample& op) {
  const auto words = std::bit_cast<std::array<std::int32_t, kRuleWords>>(rule_of(op));
  append_kernels(plan, as_rows(op, plan.device.upload({words.data(), {1, kRuleWords}})));
}

void append_kernels(gpu::Plan& plan, const SampleRows& op) {
  using gpu::Grain;
  // choose.wgsl keeps a bit for each token of a chunk in one word, and so does a mask.
  constexpr int64_t kChunk = 32;
  constexpr int64_t kScoreThreads = 64;
  const int64_t rows = op.logits.shape[0];
  const int64_t chunks = ceil_div(op.logits.shape[1], kChunk);
  const gpu::TensorView scores = plan.scratch({rows, chunks, kChunk});
  const gpu::TensorView summaries = plan.scratch({rows, 4 * chunks}, gpu::Scratch::input);
  const auto launch = [&](const char* label, gpu::Teams teams) {
    gpu::Launch with_rules(plan.device, label, teams);
    with_rules.constant("CHUNK_QUADS", kChunk / 4)
        .uniform("histories", op.tokens.shape[0])
        .reads("rules", resident(op.rules), Grain::elements)
        .reads("length", resident(op.length), Grain::elements)
        .include(wgsl::rule);
    return with_rules;
  };

  const int64_t row_workgroups = ceil_div(chunks, kScoreThreads);
  launch("sample scores", {kScoreThreads})
      .uniform("row_workgroups", row_workgroups)
      .reads("logits", resident(op.logits))
      .reads("tokens", resident(op.tokens), Grain::elements)
      .reads("biases", resident(op.biases), Grain::elements)
      .reads("allowed", resident(op.allowed), Grain::elements)
      .reads("masks", resident(op.masks), Grain::elements)
      .writes("scores", scores)
      .writes("summaries", summaries)
      .include(wgsl::scores)
      .append_to(plan, rows * row_workgroups);

  // A software adapter takes seconds to compile the barriers of a wide team's reductions.
  const bool is_software = plan.device.info().kind == gpu::AdapterKind::software;
  const int64_t threads = is_software                                     ? 16
                          : plan.device.limits().workgroup_threads >= 512 ? 512
                                                                          : 256;
  launch("sample choose", {threads, threads})
      .uniform("chunks", chunks)
      .uniform("report_width", op.report ? op.report->shape[1] : 0)
      .reads("logits", resident(op.logits), Grain::elements)
      .reads("scores", scores)
      .reads("summaries", summaries)
      .writes("tokens", resident(op.tokens), Grain::elements)
      .writes("report", resident(op.report), Grain::elements)
      .include(wgsl::choose)
      .include(wgsl::report)
      .append_to(plan, rows);
}

}  // namespace flashmoon::ops

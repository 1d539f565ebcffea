#include "attention/gpu/fragments.h"

#include <cfloat>

#include "attention_wgsl.h"

namespace flashmoon::attn {

ResidentBatch batch_of(const ResidentCall& call) {
  return {call, {call.batch, call.keys}, call.q, call.k};
}

void add_bounds(gpu::Launch& launch, const ResidentCall& call) {
  batch_of(call).add_to(launch);
  launch.uniform("left", call.left).uniform("right", call.right).include(wgsl::bounds);
}

void add_logits(gpu::Launch& launch, const Problem& problem) {
  launch.constant("GROUP", problem.group())
      .constant("VALUE_QUADS", ceil_div(problem.value_depth, 4))
      .uniform("kv_heads", problem.kv_heads)
      .include(wgsl::logits);
}

void add_options(gpu::Launch& launch, const Problem& problem) {
  const double softcap = problem.softcap.value_or(1);
  launch.flag("SOFTCAP", problem.softcap.has_value())
      .flag("TINY_SCALE", problem.has_tiny_scale())
      .uniform_float("scale", problem.scale_factor())
      .uniform_float("softcap", softcap)
      .uniform_float("four_over_softcap", std::min<double>(4 / softcap, FLT_MAX))
      .include(wgsl::options);
}

void add_dropout(gpu::Launch& launch, const Dropout& dropout) {
  launch.flag("DROPOUT", static_cast<bool>(dropout))
      .uniform("seed_start", dropout.start().start)
      .uniform("seed_salt", dropout.start().salt)
      .uniform("first_sequence", dropout.first_sequence)
      .uniform("first_head", dropout.first_head)
      .uniform("dropout_threshold", dropout.threshold())
      .uniform_float("dropout_factor", dropout.factor())
      .include(wgsl::dropout);
}

void add_weighing(gpu::Launch& launch, const gpu::ProductTile& tile) {
  tile.add_to(launch);
  launch.constant("WEIGHED_ROUNDS", tile.rounds(tile.columns(), 4)).include(wgsl::weighing);
}

}  // namespace flashmoon::attn

#include "attention/backward/gpu/row_statistics.h"

#include "attention/gpu/fragments.h"
#include "backward_wgsl.h"

namespace flashmoon::attn {
namespace {

constexpr gpu::Teams kChunkTeams{256, 8};
// As in extremes.wgsl.
constexpr int64_t kExtremes = 8;
// Each workgroup of the products reads all the chunks of its head.
constexpr int64_t kMostChunks = 128;
constexpr int64_t kEnoughChunks = 2048;

bool may_drown(const ResidentCall& call) { return call.mask && call.mask->dtype != DType::boolean; }

Shape statistics_shape(const ResidentCall& call) {
  const int64_t planes = 2 + (call.dropout ? 2 : 0) + (may_drown(call) ? 1 : 0);
  return {call.q.shape[0], call.kv_heads, planes, call.packed_rows()};
}

/// Two bindings that are written must not overlap, and each starts at a multiple of its alignment.
int64_t statistics_words(const ResidentCall& call) {
  return round_up(Layout(DType::i32, statistics_shape(call)).elements(),
                  gpu::kBindingAlignment / 4);
}

int64_t chunks_for(const ResidentCall& call) {
  if (call.q.elements() == 0) return 0;
  const Problem typical = typical_problem(call);
  const int64_t most =
      std::clamp<int64_t>(kEnoughChunks / (call.batch * call.kv_heads), 1, kMostChunks);
  return std::min(ceil_div(std::max(typical.packed_rows(), typical.keys), kChunkTeams.count()),
                  most);
}

int64_t words_for(const ResidentCall& call) {
  return statistics_words(call) + call.batch * call.kv_heads * chunks_for(call) * kExtremes;
}

gpu::Teams teams_on(const gpu::Device& device) {
  return {std::min(kChunkTeams.threads, device.limits().workgroup_threads), kChunkTeams.lanes};
}

}  // namespace

RowStatistics::RowStatistics(gpu::Plan& plan, const ResidentBackward& call, bool with_extremes)
    : plan_(plan),
      call_(call),
      chunks_(chunks_for(call)),
      small_(plan, call, false, words_for(call)),
      statistics_(small_.memory(), DType::i32, statistics_shape(call)) {
  if (with_extremes) {
    extremes_.emplace(small_.memory() + 4 * statistics_words(call), DType::i32,
                      Shape{call.batch, call.kv_heads, chunks_, kExtremes});
    append_extremes();
  }
  append_statistics();
}

int64_t RowStatistics::bytes_for(const ResidentBackward& call) { return 4 * words_for(call); }

void RowStatistics::add_format(gpu::Launch& launch) const {
  add_logits(launch, call_);
  add_bounds(launch, call_);
  launch.flag("MAY_DROWN", may_drown(call_)).uniform("chunks", chunks_).include(wgsl::extremes);
}

gpu::Launch RowStatistics::start_launch(std::string label) const {
  gpu::Launch launch(plan_.device, std::move(label), teams_on(plan_.device));
  add_format(launch);
  launch.writes("extremes", extremes_, gpu::Grain::elements).include(wgsl::chunks);
  return launch;
}

void RowStatistics::append_statistics() const {
  gpu::Launch launch = start_launch("attention statistics");
  add_dropout(launch, call_.dropout);
  launch.uniform_float("drowned_lse", kDrownedLse)
      .reads("out", call_.out, gpu::Grain::octets)
      .reads("dout", call_.dout, gpu::Grain::octets)
      .writes("statistics", statistics_, gpu::Grain::elements);
  small_.bind(launch, {{"step", call_.step}},
              {{"lse", call_.lse},
               {"dlse", call_.dlse},
               {"mask", may_drown(call_) ? call_.mask : std::nullopt}},
              gpu::Scratch::output);
  launch.include(wgsl::statistics)
      .include(wgsl::find_statistics)
      .append_to(plan_, call_.batch * call_.kv_heads * chunks_);
}

void RowStatistics::append_extremes() const {
  gpu::Launch launch = start_launch("attention extremes");
  launch.reads("q", call_.q, gpu::Grain::octets)
      .reads("k", call_.k, gpu::Grain::octets)
      .reads("v", call_.v, gpu::Grain::octets);
  small_.bind(launch, {}, {}, gpu::Scratch::output);
  launch.include_scaling()
      .include(wgsl::find_extremes)
      .append_to(plan_, call_.batch * call_.kv_heads * chunks_);
}

void RowStatistics::add_to(gpu::Launch& launch, bool with_extremes) const {
  add_format(launch);
  small_.add_summary_format(launch);
  small_.bind(launch, {{"alibi_slopes", call_.alibi_slopes}, {"step", std::nullopt}},
              {{"mask", call_.mask},
               {"summary", small_.summary()},
               {"statistics", statistics_},
               {"extremes", with_extremes ? extremes_ : std::nullopt}});
  launch.include(wgsl::statistics).include(wgsl::head_sizes);
}

void RowStatistics::append_sinks_gradient(const gpu::TensorView& dsinks) const {
  const int64_t threads = teams_on(plan_.device).threads;
  gpu::Launch launch(plan_.device, "attention sinks gradient", {threads, threads});
  add_logits(launch, call_);
  launch.flag("DROPOUT", false)
      .flag("MAY_DROWN", false)
      .uniform("entries", call_.q.shape[0])
      .uniform("queries", call_.queries)
      .uniform("adds", call_.adds_to_sinks ? 1 : 0)
      .reads("sinks", call_.sinks, gpu::Grain::elements)
      .reads("statistics", statistics_, gpu::Grain::elements)
      .writes("dsinks", dsinks, gpu::Grain::elements)
      .include(wgsl::statistics)
      .include(wgsl::sinks_gradient)
      .append_to(plan_, call_.heads);
}

}  // namespace flashmoon::attn

#include "attention/backward/gpu/gradient_parts.h"

#include "attention/gpu/fragments.h"
#include "backward_wgsl.h"

namespace flashmoon::attn {
namespace {

constexpr std::array kGradients{&gpu::GradientViews::dq, &gpu::GradientViews::dk,
                                &gpu::GradientViews::dv};
constexpr std::array kGradientNames{"dq", "dk", "dv"};
constexpr int64_t kSummingThreads = 128;

}  // namespace

GradientParts::GradientParts(gpu::Plan& plan, const ResidentBackward& call, int64_t of_queries,
                             int64_t of_keys, int64_t part_keys)
    : plan_(plan), call_(call), part_keys_(part_keys), targets_(call) {
  if (of_queries != 1 || part_keys > 0) counts_[0] = of_queries;
  if (of_keys != 1) counts_[1] = counts_[2] = of_keys;
  std::array<int64_t, 3> starts{};
  int64_t bytes = 0;
  for (std::size_t index = 0; index < kGradients.size(); ++index) {
    if (const std::optional<int64_t> count = counts_[index]) {
      gpu::TensorView& target = targets_.*kGradients[index];
      const Shape shape = target.shape;
      target = {{}, DType::f32, {*count * shape[0], shape[1], shape[2], round_up(shape[3], 4)}};
      starts[index] =
          std::exchange(bytes, bytes + round_up(target.bytes(), gpu::kBindingAlignment));
    }
  }
  const gpu::Address memory = plan.scratch({bytes / 4}).data;
  for (std::size_t index = 0; index < kGradients.size(); ++index) {
    if (counts_[index]) (targets_.*kGradients[index]).data = memory + starts[index];
  }
}

void GradientParts::append_sum() const {
  gpu::Launch launch(plan_.device, "attention gradient sum", {kSummingThreads});
  int64_t threads = 0;
  for (std::size_t index = 0; index < kGradients.size(); ++index) {
    const auto if_summed = [&](const gpu::GradientViews& views) {
      return counts_[index] ? std::optional(views.*kGradients[index]) : std::nullopt;
    };
    const std::string name = kGradientNames[index];
    const Shape shape = (call_.*kGradients[index]).shape;
    const int64_t count =
        counts_[index] ? shape[0] * shape[1] * shape[2] * ceil_div(shape[3], 4) : 0;
    threads += count;
    launch.uniform(name + "_count", count)
        .uniform(name + "_part_count", counts_[index].value_or(0))
        .uniform(name + "_entries", shape[0])
        .uniform(name + "_heads", shape[1])
        .uniform(name + "_rows", shape[2])
        .uniform(name + "_quads", ceil_div(shape[3], 4))
        .reads(name + "_parts", if_summed(targets_))
        .writes(name, if_summed(call_))
        .include_for(name, wgsl::sum_part);
  }
  add_bounds(launch, call_);
  launch.uniform("part_keys", part_keys_)
      .reads_words(ResidentBatch().indices())
      .include(wgsl::sum_gradients)
      .append_to(plan_, ceil_div(threads, kSummingThreads));
}

}  // namespace flashmoon::attn

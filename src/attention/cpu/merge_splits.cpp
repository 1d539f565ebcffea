// Finishes rows whose keys were split among tasks.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/cpu/merge_splits.cpp"
#include <hwy/foreach_target.h>

#include "attention/cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {
namespace {

void merge(const HostCall& call, const Task& task, const Partials& partials, int64_t splits) {
  const auto [values] = cpu::task_scratch().arrays(call.value_depth);
  for (int64_t row = task.rows.begin; row < task.rows.end; ++row) {
    float max = kLowest;
    for (int64_t split = 0; split < splits; ++split) {
      max = std::max(max, partials.of(row, split)[Partials::kMax]);
    }
    float sum = 0;
    std::fill_n(values, round_up(call.value_depth, kLanes), 0.0F);
    for (int64_t split = 0; split < splits; ++split) {
      const float* partial = partials.of(row, split);
      const Vec keep = exp_nonpositive(splat(partial[Partials::kMax] - max));
      sum += hn::GetLane(keep) * partial[Partials::kSum];
      for (int64_t d = 0; d < call.value_depth; d += kLanes) {
        store(mul_add(load(partial + Partials::kValues + d), keep, load(values + d)), values + d);
      }
    }
    emit_row(call, task, row, max, sum, values);
  }
}

}  // namespace
}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::attn {

HWY_EXPORT(merge);

void merge_splits(const HostCall& call, const Task& task, const Partials& partials,
                  int64_t splits) {
  HWY_DYNAMIC_DISPATCH(merge)(call, task, partials, splits);
}

}  // namespace flashmoon::attn
#endif

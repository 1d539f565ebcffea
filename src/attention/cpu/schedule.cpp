// Chooses a CPU kernel for each sequence and cuts it into tasks: KV heads, then row tiles, then
// splits of the keys. The cut depends on the lengths and the thread count alone, never on timing,
// so a call's bits are repeatable.
#include "attention/cpu/kernels.h"
#include "cpu/matrix_units.h"
#include "cpu/parallel.h"
#include "cpu/scratch.h"

namespace flashmoon {
namespace attn {
namespace {

// Less work than this, in multiply-adds, is done before another thread could join in.
constexpr double kWorkPerThread = 50'000;
// A tile's queries and outputs should stay in the second-level cache beside a block of K and V.
constexpr int64_t kTileFloats = 48 * 1024;
constexpr int64_t kMaxTileRows = 256;
// Matrix units use a block up so soon that it must serve more rows to repay its preparation.
constexpr int64_t kMatrixTileFactor = 3;
// Below this, widening a block of K and V costs more than a few percent of using it.
constexpr int64_t kMinTileRows = 64;
// A block of keys of this many heads still fits the second-level cache.
constexpr int64_t kMaxHeadsEach = 16;
constexpr int64_t kMinSplitKeys = 128;
// Tasks differ in size, and cores in speed: several for each thread even that out.
constexpr int64_t kTasksPerThread = 4;
// Splits are equal, and each adds to a merge, so they are cut for half as many.
constexpr int64_t kTasksPerSplit = 2;
// A task holds the partials of this many runs of keys at each level of their tree.
constexpr int64_t kMaxRuns = 16;

struct Kernel {
  void (*attend)(const HostCall&, const Task&);
  /// 0 if it takes all of a KV head's rows at once.
  int64_t panel_rows;
  int64_t tile_factor = 1;
};

Kernel choose_kernel(const HostCall& call, int64_t rows, const Tuning& tuning) {
  const bool decode = tuning.kernel == Tuning::Kernel::automatic
                          ? 4 * rows < 3 * prefill_panel_rows()
                          : tuning.kernel == Tuning::Kernel::decode;
  if (decode && !call.dropout) return {attend_decode, 0};
  if constexpr (cpu::kMayHaveMatrixUnits) {
    if (may_round_to_bf16(call)) return {attend_on_matrix_units, cpu::kSide, kMatrixTileFactor};
  }
  return {attend_prefill, prefill_panel_rows()};
}

/// How one sequence is cut.
struct Cut {
  Sequence sequence;
  /// The most keys that a row sees, and the multiply-adds if all rows saw them.
  int64_t keys = 0;
  double work = 0;
  Kernel kernel{};
  /// The KV heads in one task.
  int64_t heads_each = 1;
  int64_t tile_rows = 0;
  int64_t tiles = 0;
  int64_t splits = 1;
  /// What the sequences before it have of tasks, of rows of partials, and of endings: the tiles
  /// whose splits are merged, and the heads whose padding is filled.
  int64_t first_task = 0;
  int64_t first_partial = 0;
  int64_t first_ending = 0;

  int64_t merged_tiles() const { return splits > 1 ? tiles : 0; }
  int64_t endings() const {
    return merged_tiles() + (sequence.padded_queries > sequence.queries ? 1 : 0);
  }
};

struct Schedule {
  /// Longest first, and then one that holds only the totals.
  std::vector<Cut> cuts;
  int threads = 1;
  bool has_many_rows = false;

  const Cut& totals() const { return cuts.back(); }
  const Cut& cut_with(int64_t Cut::* first, int64_t index) const {
    return *(std::ranges::upper_bound(cuts, index, {}, first) - 1);
  }
};

/// `wanted` is how many tasks each of its KV heads should make.
int64_t choose_tile_rows(const HostCall& call, const Cut& cut, int64_t wanted) {
  const int64_t rows = call.packed_rows(cut.sequence);
  const int64_t panel = cut.kernel.panel_rows;
  if (panel == 0) return rows;
  if (call.block_rows > 0) return round_up(std::min(call.block_rows, 4096), panel);
  const int64_t fitting = cut.kernel.tile_factor *
                          std::min(kTileFloats / (call.depth + call.value_depth), kMaxTileRows);
  const int64_t most = std::max(std::min(fitting, ceil_div(rows, wanted)), kMinTileRows);
  return round_up(ceil_div(rows, ceil_div(rows, most)), panel);
}

/// Where a key's heads lie side by side, a task that took only one would read memory in scraps.
bool has_interleaved_heads(const HostCall& call) {
  return std::abs(call.k.strides[1]) < std::abs(call.k.strides[2]) &&
         (!call.mask || call.mask->strides[1] == 0);
}

/// `share` is how many tasks each of its KV heads should make.
void divide(const HostCall& call, const Tuning& tuning, double share, Cut& cut) {
  const int64_t rows = call.packed_rows(cut.sequence);
  if (rows == 0) return;
  const auto wanted_for = [&](int64_t heads) {
    // A whole number must not be rounded up for its last digit.
    return static_cast<int64_t>(
        std::max(std::ceil(share * static_cast<double>(heads) - 1e-6), 1.0));
  };
  const int64_t most_splits = std::max<int64_t>(cut.keys / kMinSplitKeys, 1);
  cut.kernel = choose_kernel(call, rows, tuning);
  if (cut.kernel.panel_rows == 0 && has_interleaved_heads(call)) {
    for (int64_t heads = 2; heads <= std::min(call.kv_heads, kMaxHeadsEach); ++heads) {
      if (call.kv_heads % heads == 0 && wanted_for(heads) <= most_splits) cut.heads_each = heads;
    }
  }
  const int64_t wanted = wanted_for(cut.heads_each);
  cut.tile_rows = choose_tile_rows(call, cut, wanted);
  cut.tiles = ceil_div(rows, cut.tile_rows);
  cut.splits = tuning.splits > 0
                   ? tuning.splits
                   : std::min(ceil_div(wanted, kTasksPerSplit * cut.tiles), most_splits);
}

Schedule choose_schedule(const HostCall& call, const Tuning& tuning) {
  Schedule schedule;
  std::vector<Cut>& cuts = schedule.cuts;
  cuts.reserve(call.batch + 1);
  double work = 0;
  for (int64_t index = 0; index < call.batch; ++index) {
    Cut& cut = cuts.emplace_back(Cut{sequence_at(call, index)});
    const int64_t rows = call.packed_rows(cut.sequence);
    if (rows > 0) cut.keys = std::max<int64_t>(call.keys_of_any({0, rows}, cut.sequence).size(), 0);
    work += cut.work = static_cast<double>(call.kv_heads * rows) *
                       static_cast<double>(cut.keys * (call.depth + call.value_depth));
  }
  const auto order = [](const Cut& cut) { return std::pair(-cut.work, cut.sequence.index); };
  if (!std::ranges::is_sorted(cuts, {}, order)) std::ranges::sort(cuts, {}, order);

  schedule.threads = static_cast<int>(
      std::clamp<double>(work / kWorkPerThread, 1, cpu::resolve_threads(call.threads)));
  const double tasks =
      schedule.threads == 1 ? 0 : static_cast<double>(kTasksPerThread * schedule.threads);
  Cut totals;
  for (Cut& cut : cuts) {
    const double share =
        tasks * cut.work / std::max(work * static_cast<double>(call.kv_heads), 1.0);
    divide(call, tuning, share, cut);
    cut.first_task = totals.first_task;
    cut.first_partial = totals.first_partial;
    cut.first_ending = totals.first_ending;
    totals.first_task += call.kv_heads / cut.heads_each * cut.tiles * cut.splits;
    if (cut.splits > 1) totals.first_partial += cut.splits * call.heads * cut.sequence.queries;
    totals.first_ending += call.kv_heads * cut.endings();
    schedule.has_many_rows |= cut.kernel.panel_rows > 0;
  }
  cuts.push_back(totals);
  return schedule;
}

int64_t partial_floats(const HostCall& call) {
  return Partials::kValues + round_up(call.value_depth, cpu::kLineFloats);
}

/// One of the task's splits, which leaves its result in `partials`.
Task split_of(Task task, const Partials& partials, int64_t split, int64_t splits) {
  const int64_t span = round_up(ceil_div(std::max<int64_t>(task.keys.size(), 0), splits), 16);
  const int64_t first = task.keys.begin + split * span;
  task.keys = task.keys & Range{first, first + span};
  task.partials = partials;
  task.partials.data += split * partials.split_pitch;
  return task;
}

/// Runs a task on this thread. Its keys are summed as a tree, whose leaves are short enough runs.
void run_task(const HostCall& call, const Kernel& kernel, const Task& task) {
  if (task.keys.size() <= kMaxRunKeys) return kernel.attend(call, task);
  const int64_t runs = std::min(ceil_div(task.keys.size(), kMaxRunKeys), kMaxRuns);
  const int64_t pitch = partial_floats(call);
  cpu::Scratch scratch;
  const int64_t head_pitch = task.rows.size() * pitch;
  const auto [memory] = scratch.arrays(runs * task.kv_heads * head_pitch);
  const Partials partials{memory, pitch, task.kv_heads * head_pitch, head_pitch, task.rows.begin};
  for (int64_t run = 0; run < runs; ++run) {
    run_task(call, kernel, split_of(task, partials, run, runs));
  }
  for (int64_t head = 0; head < task.kv_heads; ++head) {
    merge_splits(call, task.of_head(head), partials.of_head(head), runs);
  }
}

/// What the threads of a call share.
struct Work {
  const HostCall& call;
  const Schedule& schedule;
  const MaskSummary* mask;
  float* partials;

  /// Late rows come first, since causal gives them the most keys.
  Task tile_task(const Cut& cut, int64_t kv_head, int64_t tile) const {
    const int64_t first = (cut.tiles - 1 - tile) * cut.tile_rows;
    const Range rows{first, std::min(first + cut.tile_rows, call.packed_rows(cut.sequence))};
    return {cut.sequence, kv_head, rows, {}, mask, {}};
  }

  Partials partials_of(const Cut& cut, int64_t kv_head) const {
    const int64_t pitch = partial_floats(call);
    const int64_t rows = call.packed_rows(cut.sequence);
    return {partials + (cut.first_partial + kv_head * rows) * pitch, pitch,
            call.kv_heads * rows * pitch, rows * pitch};
  }

  void attend(int64_t index) const {
    const Cut& cut = schedule.cut_with(&Cut::first_task, index);
    const int64_t split = (index - cut.first_task) % cut.splits;
    const int64_t tile = (index - cut.first_task) / cut.splits;
    Task task = tile_task(cut, tile / cut.tiles * cut.heads_each, tile % cut.tiles);
    task.kv_heads = cut.heads_each;
    task.keys = task.sight_of(call, task.rows, {0, cut.sequence.keys}).keys;
    if (cut.splits > 1) task = split_of(task, partials_of(cut, task.kv_head), split, cut.splits);
    run_task(call, cut.kernel, task);
  }

  /// Padding is what merging no splits gives.
  void end(int64_t index) const {
    const Cut& cut = schedule.cut_with(&Cut::first_ending, index);
    const int64_t kv_head = (index - cut.first_ending) / cut.endings();
    const int64_t tile = (index - cut.first_ending) % cut.endings();
    if (tile < cut.merged_tiles()) {
      return merge_splits(call, tile_task(cut, kv_head, tile), partials_of(cut, kv_head),
                          cut.splits);
    }
    const Range padding{call.packed_rows(cut.sequence), cut.sequence.padded_queries * call.group()};
    merge_splits(call, {cut.sequence, kv_head, padding, {}, nullptr, {}}, {}, 0);
  }
};

}  // namespace

void run_on_cpu(const HostCall& call, const Tuning& tuning) {
  if (call.out.elements() == 0) return;
  const Schedule schedule = choose_schedule(call, tuning);
  std::optional<MaskSummary> mask;
  if (call.mask) mask.emplace(call, schedule.threads);
  const Cut& totals = schedule.totals();
  const Work work{call, schedule, mask ? &*mask : nullptr,
                  cpu::call_scratch().arrays(totals.first_partial * partial_floats(call))[0]};
  cpu::parallel_for(schedule.threads, totals.first_task,
                    [&](int64_t index) { work.attend(index); });
  cpu::parallel_for(schedule.has_many_rows ? schedule.threads : 1, totals.first_ending,
                    [&](int64_t index) { work.end(index); });
}

}  // namespace attn

void attention_into(const MutableTensorView& out, const TensorView& q, const TensorView& k,
                    const TensorView& v, const AttentionOptions& options) {
  attn::run_on_cpu(attn::validate_on_host(out, q, k, v, options));
}

Tensor attention(const TensorView& q, const TensorView& k, const TensorView& v,
                 const AttentionOptions& options) {
  Tensor out(q.dtype, attn::output_shape(q, k, v));
  attention_into(out, q, k, v, options);
  return out;
}

}  // namespace flashmoon

// Chooses the CPU kernel and cuts a call into tasks: KV heads, then row tiles, then splits of the
// keys. The cut depends on the shape and the thread count alone, never on timing, so a call's bits
// are repeatable.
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
constexpr int64_t kMinSplitKeys = 128;
// Tasks differ in size, and cores in speed: several for each thread even that out.
constexpr int64_t kTasksPerThread = 4;
// A task holds the partials of this many runs of keys at each level of their tree.
constexpr int64_t kMaxRuns = 16;

struct Kernel {
  void (*attend)(const HostCall&, const Task&);
  /// 0 if it takes all of a KV head's rows at once.
  int64_t panel_rows;
  int64_t tile_factor = 1;
};

Kernel choose_kernel(const HostCall& call, const Tuning& tuning) {
  const bool decode = tuning.kernel == Tuning::Kernel::automatic
                          ? 4 * call.packed_rows() < 3 * prefill_panel_rows()
                          : tuning.kernel == Tuning::Kernel::decode;
  if (decode) return {attend_decode, 0};
  if constexpr (cpu::kMayHaveMatrixUnits) {
    // Products of bf16 would spoil the last three bits of an f16.
    if (call.precision != Precision::exact && call.out.dtype != DType::f16 &&
        !call.has_tiny_scale() && cpu::matrix_units() != nullptr) {
      return {attend_on_matrix_units, cpu::kSide, kMatrixTileFactor};
    }
  }
  return {attend_prefill, prefill_panel_rows()};
}

struct Schedule {
  Kernel kernel;
  int threads = 1;
  int64_t tile_rows = 0;
  int64_t tiles = 0;
  int64_t splits = 1;
};

int64_t choose_tile_rows(const HostCall& call, const Kernel& kernel, int threads) {
  const int64_t panel = kernel.panel_rows;
  if (panel == 0) return call.packed_rows();
  if (call.block_rows > 0) return round_up(std::min(call.block_rows, 4096), panel);
  const int64_t fitting =
      kernel.tile_factor * std::min(kTileFloats / (call.depth + call.value_depth), kMaxTileRows);
  const int64_t tiles_wanted = ceil_div(kTasksPerThread * threads, call.batch * call.kv_heads);
  const int64_t sharing = threads == 1 ? fitting : ceil_div(call.packed_rows(), tiles_wanted);
  const int64_t most = std::max(std::min(fitting, sharing), kMinTileRows);
  return round_up(ceil_div(call.packed_rows(), ceil_div(call.packed_rows(), most)), panel);
}

Schedule choose_schedule(const HostCall& call, const Tuning& tuning) {
  const int64_t rows = call.packed_rows();
  int64_t keys = 0;
  for (int64_t batch = 0; batch < call.batch; ++batch) {
    keys = std::max(keys, call.keys_of_any({0, rows}, length_of(call, batch)).size());
  }
  const double work = static_cast<double>(call.batch * call.kv_heads * rows) *
                      static_cast<double>(keys * (call.depth + call.value_depth));

  Schedule schedule{choose_kernel(call, tuning)};
  schedule.threads = static_cast<int>(
      std::clamp<double>(work / kWorkPerThread, 1, cpu::resolve_threads(call.threads)));
  schedule.tile_rows = choose_tile_rows(call, schedule.kernel, schedule.threads);
  schedule.tiles = ceil_div(rows, schedule.tile_rows);

  const int64_t tasks = call.batch * call.kv_heads * schedule.tiles;
  if (tuning.splits > 0) {
    schedule.splits = tuning.splits;
  } else if (schedule.threads > 1) {
    const int64_t wanted = ceil_div(kTasksPerThread * schedule.threads, tasks);
    schedule.splits = std::max<int64_t>(std::min(wanted, keys / kMinSplitKeys), 1);
  }
  return schedule;
}

/// Task `index`, with all of its keys. Late rows come first, since causal gives them the most keys.
Task whole_task(const HostCall& call, const Schedule& schedule, int64_t index) {
  const int64_t head = index / schedule.tiles;
  const int64_t first = (schedule.tiles - 1 - index % schedule.tiles) * schedule.tile_rows;
  Task task;
  task.batch = head / call.kv_heads;
  task.kv_head = head % call.kv_heads;
  task.length = length_of(call, task.batch);
  task.rows = {first, std::min(first + schedule.tile_rows, call.packed_rows())};
  task.keys = call.keys_of_any(task.rows, task.length);
  return task;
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
void run_task(const HostCall& call, const Schedule& schedule, const Task& task) {
  if (task.keys.size() <= kMaxRunKeys) return schedule.kernel.attend(call, task);
  const int64_t runs = std::min(ceil_div(task.keys.size(), kMaxRunKeys), kMaxRuns);
  const int64_t pitch = partial_floats(call);
  cpu::Scratch scratch;
  const auto [memory] = scratch.arrays(runs * task.rows.size() * pitch);
  const Partials partials{memory, pitch, task.rows.size() * pitch, task.rows.begin};
  for (int64_t run = 0; run < runs; ++run) {
    run_task(call, schedule, split_of(task, partials, run, runs));
  }
  merge_splits(call, task, partials, runs);
}

}  // namespace

void run_on_cpu(const HostCall& call, const Tuning& tuning) {
  if (call.out.elements() == 0) return;
  const Schedule schedule = choose_schedule(call, tuning);
  const int64_t tasks = call.batch * call.kv_heads * schedule.tiles;
  const int64_t splits = schedule.splits;
  if (splits == 1) {
    cpu::parallel_for(schedule.threads, tasks, [&](int64_t index) {
      run_task(call, schedule, whole_task(call, schedule, index));
    });
    return;
  }

  const int64_t rows = call.batch * call.heads * call.queries;
  const int64_t pitch = partial_floats(call);
  float* const memory = cpu::call_scratch().arrays(splits * rows * pitch)[0];
  const auto partials_of = [&](int64_t task) {
    const int64_t head = task / schedule.tiles;
    return Partials{memory + head * call.packed_rows() * pitch, pitch, rows * pitch};
  };
  cpu::parallel_for(schedule.threads, tasks * splits, [&](int64_t index) {
    const Task task = whole_task(call, schedule, index / splits);
    run_task(call, schedule, split_of(task, partials_of(index / splits), index % splits, splits));
  });
  const bool has_few_rows = schedule.kernel.panel_rows == 0;
  cpu::parallel_for(has_few_rows ? 1 : schedule.threads, tasks, [&](int64_t index) {
    merge_splits(call, whole_task(call, schedule, index), partials_of(index), splits);
  });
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

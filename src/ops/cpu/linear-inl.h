// What Linear's kernels share. Threads divide the weight's rows, so each is read from memory once.
#if defined(FLASHMOON_OPS_CPU_LINEAR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_OPS_CPU_LINEAR_INL_H
#undef FLASHMOON_OPS_CPU_LINEAR_INL_H
#else
#define FLASHMOON_OPS_CPU_LINEAR_INL_H
#endif

#include "ops/cpu/maths-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {

// A multiple of every register tile's height, every vector's width, and a band.
inline constexpr int64_t kTaskRows = 48;
inline constexpr int64_t kMaxTaskRows = 256;
// A kernel may fill up its last group of tokens with this many more.
inline constexpr int64_t kSpareTokens = 7;

// Wasm may be running on x86's sixteen.
inline constexpr bool kManyRegisters = HWY_REGISTERS >= 32 && !HWY_ARCH_WASM;

/// Some rows of one part of the weight.
struct Task {
  std::size_t part;
  Range rows;
  int64_t first_output;
  /// Which of the tasks that have these rows it is.
  int64_t copy;
};

/// Covers the parts of the weight whose type a kernel `takes`, `copies` times.
void for_each_task(const Weight& weight, bool (*takes)(DType), int64_t task_rows, int threads,
                   const auto& function, int64_t copies = 1) {
  const auto tasks_in = [&](const Operand& part) {
    return takes(part.dtype) ? ceil_div(part.shape[0], task_rows) : 0;
  };
  int64_t count = 0;
  for (const Operand& part : weight) count += tasks_in(part);
  cpu::parallel_stream(threads, copies * count, [&](int64_t task) {
    int64_t index = task % count;
    std::size_t part = 0;
    int64_t before = 0;
    for (; index >= tasks_in(weight[part]); ++part) {
      index -= tasks_in(weight[part]);
      before += weight[part].shape[0];
    }
    const int64_t first = index * task_rows;
    const Range rows{first, std::min(first + task_rows, weight[part].shape[0])};
    function(Task{part, rows, before + first, task / count});
  });
}

/// One token of norm(x), with zeros up to a whole vector.
inline void load_input(const Linear& op, int64_t token, const float* norm_weight, float* to) {
  widen(floats(op.x, token), DType::f32, 1, op.x.shape[1], to);
  if (op.norm) normalize(to, op.x.shape[1], norm_weight, op.norm->epsilon, to);
}

/// Applies the bias and the gate to one token's products, and writes or adds them.
inline void finish(const Linear& op, const Task& task, int64_t token, const float* products,
                   const float* gates) {
  const int64_t count = task.rows.size();
  HWY_ALIGN float bias[kMaxTaskRows];
  if (op.bias) widen(address_of(host(*op.bias), task.first_output), op.bias->dtype, 1, count, bias);
  float* out = floats(op.out, token, task.first_output);
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec y = load(products + i);
    if (op.bias) y = hn::Add(y, load(bias + i));
    if (!op.gate.empty()) y = hn::Mul(y, activated(load(gates + i), op.activation));
    if (op.accumulate) y = hn::Add(y, load_within(out, i, count));
    store_within(y, out, i, count);
  }
}

/// Runs the tasks of a kernel whose `multiply(part, rows, products)` fills [tokens][kTaskRows].
void multiply_and_finish(const Linear& op, bool (*takes)(DType), int threads,
                         const auto& multiply) {
  const int64_t tokens = op.x.shape[0];
  for_each_task(op.weight, takes, kTaskRows, threads, [&](const Task& task) HWY_ATTR {
    const int64_t room = (tokens + kSpareTokens) * kTaskRows;
    const auto [products, gates] = cpu::task_scratch().arrays(room, room);
    multiply(op.weight[task.part], task.rows, products);
    if (!op.gate.empty()) multiply(op.gate[task.part], task.rows, gates);
    for (int64_t token = 0; token < tokens; ++token) {
      finish(op, task, token, products + token * kTaskRows, gates + token * kTaskRows);
    }
  });
}

}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

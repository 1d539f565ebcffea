// The ops that treat each token's row on its own. They are bound by memory, and small.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/rows.cpp"
#include <hwy/foreach_target.h>

#include "ops/cpu/maths-inl.h"
#include "ops/quantize.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {
namespace {

void embed(const Embed& op, Range rows) {
  const int64_t width = op.out.shape[1];
  const auto [widened] = cpu::task_scratch().arrays(width);
  for (int64_t t = rows.begin; t < rows.end; ++t) {
    const auto [part, row] = find_row(op.table, integer(op.tokens, position_of(op, t)));
    if (is_quantized(part.dtype)) {
      dequantize_row(part, row, widened);
    } else {
      widen(address_of(part, row), part.dtype, 1, width, widened);
    }
    std::copy_n(widened, width, floats(op.out, t));
  }
}

void add_row(const float* x, int64_t width, float* out) {
  for (int64_t i = 0; i < width; i += kLanes) {
    store_within(hn::Add(load_within(out, i, width), load_within(x, i, width)), out, i, width);
  }
}

void add(const Add& op, Range rows) {
  for (int64_t t = rows.begin; t < rows.end; ++t) {
    add_row(floats(op.x, t), op.x.shape[1], floats(op.out, t));
  }
}

void rms_norm(const RmsNorm& op, Range rows) {
  const int64_t width = op.x.shape[1];
  const auto [weight] = cpu::task_scratch().arrays(width);
  widen_vector(op.norm.weight, weight);
  for (int64_t t = rows.begin; t < rows.end; ++t) {
    if (op.residual) add_row(floats(op.x, t), width, floats(*op.residual, t));
    normalize(floats(op.residual ? *op.residual : op.x, t), width, weight, op.norm.epsilon,
              floats(op.out, t));
  }
}

void silu_multiply(const SiluMultiply& op, Range rows) {
  for (int64_t t = rows.begin; t < rows.end; ++t) {
    multiply_by_silu(floats(op.gate, t), floats(op.up, t), op.out.shape[1], floats(op.out, t));
  }
}

/// `out` may be `x`.
void rotate(const float* x, const float* rotation, int64_t half, float* out) {
  for (int64_t i = 0; i < half; i += kLanes) {
    const Vec first = load_within(x, i, half);
    const Vec second = load_within(x + half, i, half);
    const Vec cosine = load_within(rotation, i, half);
    const Vec sine = load_within(rotation + half, i, half);
    store_within(hn::NegMulAdd(second, sine, hn::Mul(first, cosine)), out, i, half);
    store_within(mul_add(first, sine, hn::Mul(second, cosine)), out + half, i, half);
  }
}

void rope(const Rope& op, Range rows) {
  const int64_t heads = op.out.shape[1];
  const int64_t depth = op.out.shape[2];
  const int64_t kv_heads = op.cache ? op.cache->keys.shape[0] : 0;
  const auto [query_weight, key_weight, head] = cpu::task_scratch().arrays(depth, depth, depth);
  if (op.norm) widen_vector(op.norm->weight, query_weight);
  if (op.cache && op.cache->key_norm) widen_vector(op.cache->key_norm->weight, key_weight);

  for (int64_t t = rows.begin; t < rows.end; ++t) {
    const float* rotation = floats(op.rotations, position_of(op, t));
    const auto turn = [&](int64_t h, const std::optional<Norm>& norm, const float* weight,
                          float* out) HWY_ATTR {
      if (norm) normalize(floats(op.x, t, h), depth, weight, norm->epsilon, out);
      rotate(norm ? out : floats(op.x, t, h), rotation, depth / 2, out);
    };
    for (int64_t h = 0; h < heads; ++h) turn(h, op.norm, query_weight, floats(op.out, t, h));
    for (int64_t h = 0; h < kv_heads; ++h) {
      const auto& [keys, values, key_norm] = *op.cache;
      turn(heads + h, key_norm, key_weight, head);
      narrow(head, depth, address_of(host(keys), h, cache_row_of(op, t)), keys.dtype, 1);
      std::copy_n(floats(op.x, t, heads + kv_heads + h), depth, head);
      narrow(head, depth, address_of(host(values), h, cache_row_of(op, t)), values.dtype, 1);
    }
  }
}

}  // namespace
}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::ops {
namespace {

HWY_EXPORT(embed);
HWY_EXPORT(add);
HWY_EXPORT(rms_norm);
HWY_EXPORT(silu_multiply);
HWY_EXPORT(rope);

}  // namespace

void run_on_cpu(const Embed& op, int threads) {
  over_rows(HWY_DYNAMIC_POINTER(embed), op, threads);
}
void run_on_cpu(const Add& op, int threads) { over_rows(HWY_DYNAMIC_POINTER(add), op, threads); }
void run_on_cpu(const Rope& op, int threads) { over_rows(HWY_DYNAMIC_POINTER(rope), op, threads); }

void run_on_cpu(const RmsNorm& op, int threads) {
  over_rows(HWY_DYNAMIC_POINTER(rms_norm), op, threads);
}

void run_on_cpu(const SiluMultiply& op, int threads) {
  over_rows(HWY_DYNAMIC_POINTER(silu_multiply), op, threads);
}

}  // namespace flashmoon::ops
#endif

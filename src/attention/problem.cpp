#include "attention/problem.h"

#include <cmath>
#include <limits>

#include "core/message.h"
#include "core/precision.h"

namespace flashmoon::attn {
namespace {

constexpr std::string_view kOp = "attention";

void check_scalars(const LayoutOptions& options) {
  using F32 = std::numeric_limits<float>;
  if (const auto scale = options.scale) {
    require(std::abs(*scale) <= F32::max(), "attention: scale is ", *scale,
            ", but must be finite in f32");
  }
  if (const auto softcap = options.softcap) {
    require(*softcap >= F32::min() && *softcap <= F32::max(), "attention: softcap is ", *softcap,
            ", but must be positive and finite in f32");
  }
  require(options.dropout >= 0 && options.dropout <= 1, "attention: dropout is ", options.dropout,
          ", but must be from 0 to 1");
  require(options.dropout == 0 || options.seed, "attention: dropout is ", options.dropout,
          ", so it needs a seed");
  const auto check_count = [](std::string_view name, int64_t value) {
    require(value >= 0, "attention: ", name, " is ", value, ", but must not be negative");
  };
  check_count("window_left", options.window_left.value_or(0));
  check_count("window_right", options.window_right.value_or(0));
  check_count("block_rows", options.block_rows);
  check_count("block_cols", options.block_cols);
  check_count("threads", options.threads);
}

void check_optional_tensors(const Problem& p, const Layout& out, const LayoutOptions& options,
                            Method method) {
  if (const auto& mask = options.mask) {
    if (mask->dtype != DType::boolean)
      check_float(kOp, "a mask that is not boolean", *mask, method);
    const Shape scores{p.batch, p.heads, p.queries, p.keys};
    require(broadcasts(mask->shape, scores), "attention: a mask of shape ", mask->shape,
            " does not broadcast to [B, H, Sq, Skv] = ", scores);
  }
  if (const auto& sinks = options.sinks) {
    check_float(kOp, "sinks", *sinks, method);
    check_shape(kOp, "sinks", *sinks, "[H]", {p.heads});
  }
  if (const auto& slopes = options.alibi_slopes) {
    check_float(kOp, "alibi_slopes", *slopes, method);
    if (slopes->shape != Shape{p.heads}) {
      check_shape(kOp, "alibi_slopes", *slopes, "[H] or [B, H]", {p.batch, p.heads});
    }
  }
  if (const auto& step = options.step) {
    require(step->dtype == DType::i32 || step->dtype == DType::i64, "attention: step is ",
            step->dtype, ", but must be i32 or i64");
    check_shape(kOp, "step", *step, "one number", {1});
  }
  if (const auto& lse = options.lse) {
    require(lse->dtype == DType::f32 || (method == Method::oracle && lse->dtype == DType::f64),
            "attention: lse is ", lse->dtype, ", but must be f32");
    check_shape(kOp, "lse", *lse, "[B, H, Sq]", {out.shape[0], p.heads, p.queries});
    check_writable(kOp, "lse", *lse);
  }
}

}  // namespace

double Problem::flops() const {
  int64_t pairs = 0;
  for (int64_t query = 0; query < queries; ++query) {
    pairs += std::max<int64_t>(visible_keys(query, whole()).size(), 0);
  }
  return 2 * static_cast<double>(pairs) *
         static_cast<double>(batch * heads * (depth + value_depth));
}

Shape output_shape(const Layout& q, const Layout& k, const Layout& v) {
  const auto need = [&](bool condition, std::string_view rule) {
    require(condition, "attention: ", rule, ", but q is ", q.shape, ", k is ", k.shape,
            " and v is ", v.shape);
  };
  need(q.shape.rank() == 4 && k.shape.rank() == 4 && v.shape.rank() == 4,
       "tensors must have the four axes [batch, heads, sequence, depth]");
  need(k.shape[0] == v.shape[0], "k's and v's batch sizes must be equal");
  need(k.shape[1] == v.shape[1], "k and v must have the same number of heads");
  need(k.shape[1] > 0 && q.shape[1] % k.shape[1] == 0, "q's heads must be a multiple of k's");
  need(k.shape[2] == v.shape[2], "k and v must have the same sequence length");
  need(q.shape[3] == k.shape[3], "q and k must have the same depth");
  need(q.shape[3] > 0 && v.shape[3] > 0, "depths must be at least 1");
  need(std::max({q.shape[2], k.shape[2], q.shape[3], v.shape[3]}) <= kMaxExtent,
       "sequence lengths and depths must be at most 2^29");
  return {q.shape[0], q.shape[1], q.shape[2], v.shape[3]};
}

Problem check_layouts(const Layout& out, const Layout& q, const Layout& k, const Layout& v,
                      const LayoutOptions& options, Method method) {
  check_shape(kOp, "out", out, "[B, H, Sq, DV]", output_shape(q, k, v));
  check_float(kOp, "q", q, method);
  check_cache(kOp, "k", k, options.k_scales, method);
  check_cache(kOp, "v", v, options.v_scales, method);
  check_float(kOp, "out", out, method);
  check_writable(kOp, "out", out);
  check_scalars(options);
  const Placement<Layout> placement = placement_in<Layout>(options);
  const BatchSize size = check_placement(kOp, placement, q, k);

  const auto bound = [&](std::optional<int64_t> window) {
    const int64_t unbounded = q.shape[2] + size.keys;
    return std::min(window.value_or(unbounded), unbounded);
  };
  const auto is_narrow = [](const Layout& tensor) { return size_of(tensor.dtype) <= 2; };
  const Problem problem{
      .batch = size.sequences,
      .heads = q.shape[1],
      .kv_heads = k.shape[1],
      .queries = q.shape[2],
      .keys = size.keys,
      .depth = q.shape[3],
      .value_depth = v.shape[3],
      .scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(q.shape[3]))),
      .softcap = options.softcap,
      .left = bound(options.window_left),
      .right = options.causal ? 0 : bound(options.window_right),
      .block_rows = options.block_rows,
      .block_cols = options.block_cols,
      .threads = options.threads,
      .precision = for_data(options.precision,
                            is_narrow(q) && is_narrow(k) && is_narrow(v) && is_narrow(out)),
      .cache_type = size_of(k.dtype) >= size_of(v.dtype) ? k.dtype : v.dtype,
      .dropout = {options.dropout, options.seed.value_or(0)}};
  const bool has_plain_lengths = placement.is_padded() && !placement.q_lengths;
  require(!options.causal || !has_plain_lengths || problem.queries <= problem.keys,
          "attention: causal needs no more queries than keys, but Sq is ", problem.queries,
          " and Skv is ", problem.keys);
  check_optional_tensors(problem, out, options, method);
  return problem;
}

HostCall validate_on_host(const MutableTensorView& out, const TensorView& q, const TensorView& k,
                          const TensorView& v, const AttentionOptions& options, Method method) {
  const HostCall call = validate(out, q, k, v, options, method);
  check_host_memory(kOp, call);
  require(!call.lse || !overlap(call.out, *call.lse), "attention: out overlaps lse in memory");
  check_indices(kOp, call, q, k, call.batch);
  return call;
}

TensorView stand_in(const Layout& cache) {
  static const double element = 0;
  Strides zeros = cache.shape;
  for (int axis = 0; axis < zeros.rank(); ++axis) zeros[axis] = 0;
  return {&element, cache.dtype, cache.shape, zeros};
}

}  // namespace flashmoon::attn

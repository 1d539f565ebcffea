#include "attention/problem.h"

#include <cmath>
#include <limits>

#include "core/element.h"
#include "core/message.h"
#include "core/precision.h"

namespace flashmoon::attn {
namespace {

// Kernels hold positions, and positions plus or minus a window, in 32-bit integers. A depth times a
// tile's rows must fit in 64 bits, even where a stride of 0 makes the depth take no memory.
constexpr int64_t kMaxExtent = int64_t{1} << 29;

void check_float(std::string_view name, const Layout& tensor, Method method) {
  require(
      is_storage_float(tensor.dtype) || (method == Method::oracle && tensor.dtype == DType::f64),
      "attention: ", name, " is ", tensor.dtype, ", but must be f32, f16 or bf16");
}

void check_shape(std::string_view name, const Layout& tensor, std::string_view axes,
                 const Shape& expected) {
  require(tensor.shape == expected, "attention: ", name, " has shape ", tensor.shape,
          ", but must be ", axes, " = ", expected);
}

void check_writable(std::string_view name, const Layout& tensor) {
  require(has_distinct_elements(tensor), "attention: the strides ", tensor.strides, " of ", name,
          " ", tensor.shape, " make its elements overlap");
}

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
  const auto check_count = [](std::string_view name, int64_t value) {
    require(value >= 0, "attention: ", name, " is ", value, ", but must not be negative");
  };
  check_count("window_left", options.window_left.value_or(0));
  check_count("window_right", options.window_right.value_or(0));
  check_count("block_rows", options.block_rows);
  check_count("block_cols", options.block_cols);
  check_count("threads", options.threads);
}

void check_optional_tensors(const Problem& p, const LayoutOptions& options, Method method) {
  if (const auto& mask = options.mask) {
    if (mask->dtype != DType::boolean) check_float("a mask that is not boolean", *mask, method);
    const Shape scores{p.batch, p.heads, p.queries, p.keys};
    require(broadcasts(mask->shape, scores), "attention: a mask of shape ", mask->shape,
            " does not broadcast to [B, H, Sq, Skv] = ", scores);
  }
  if (const auto& lengths = options.kv_lengths) {
    require(lengths->dtype == DType::i32 || lengths->dtype == DType::i64,
            "attention: kv_lengths is ", lengths->dtype, ", but must be i32 or i64");
    check_shape("kv_lengths", *lengths, "[B]", {p.batch});
  }
  if (const auto& sinks = options.sinks) {
    check_float("sinks", *sinks, method);
    check_shape("sinks", *sinks, "[H]", {p.heads});
  }
  if (const auto& lse = options.lse) {
    require(lse->dtype == DType::f32 || (method == Method::oracle && lse->dtype == DType::f64),
            "attention: lse is ", lse->dtype, ", but must be f32");
    check_shape("lse", *lse, "[B, H, Sq]", {p.batch, p.heads, p.queries});
    check_writable("lse", *lse);
  }
}

}  // namespace

double Problem::flops() const {
  int64_t pairs = 0;
  for (int64_t query = 0; query < queries; ++query) {
    pairs += std::max<int64_t>(visible_keys(query, keys).size(), 0);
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
  need(q.shape[0] == k.shape[0] && q.shape[0] == v.shape[0], "batch sizes must be equal");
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
  check_shape("out", out, "[B, H, Sq, DV]", output_shape(q, k, v));
  check_float("q", q, method);
  check_float("k", k, method);
  check_float("v", v, method);
  check_float("out", out, method);
  check_writable("out", out);
  check_scalars(options);

  const auto bound = [&](std::optional<int64_t> window) {
    const int64_t unbounded = q.shape[2] + k.shape[2];
    return std::min(window.value_or(unbounded), unbounded);
  };
  const auto is_narrow = [](const Layout& tensor) { return size_of(tensor.dtype) == 2; };
  const Problem problem{
      .batch = q.shape[0],
      .heads = q.shape[1],
      .kv_heads = k.shape[1],
      .queries = q.shape[2],
      .keys = k.shape[2],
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
                            is_narrow(q) && is_narrow(k) && is_narrow(v) && is_narrow(out))};
  require(!options.causal || problem.queries <= problem.keys,
          "attention: causal needs no more queries than keys, but Sq is ", problem.queries,
          " and Skv is ", problem.keys);
  check_optional_tensors(problem, options, method);
  return problem;
}

HostCall validate_on_host(const MutableTensorView& out, const TensorView& q, const TensorView& k,
                          const TensorView& v, const AttentionOptions& options, Method method) {
  const HostCall call = validate(out, q, k, v, options, method);
  const auto check_data = [](std::string_view name, const auto& view) {
    require(view.data != nullptr || view.elements() == 0, "attention: ", name, " has no data");
  };
  call.for_each_input(check_data);
  call.for_each_output(check_data);
  call.for_each_output([&](std::string_view output_name, const TensorView& output) {
    call.for_each_input([&](std::string_view input_name, const TensorView& input) {
      require(!overlap(output, input), "attention: ", output_name, " overlaps ", input_name,
              " in memory");
    });
  });
  require(!call.lse || !overlap(call.out, *call.lse), "attention: out overlaps lse in memory");
  for (int64_t batch = 0; call.kv_lengths && batch < call.batch; ++batch) {
    const int64_t length = length_of(call, batch);
    require(length >= 0 && length <= call.keys, "attention: kv_lengths[", batch, "] is ", length,
            ", outside 0..", call.keys);
  }
  return call;
}

int64_t length_of(const HostCall& call, int64_t batch) {
  if (!call.kv_lengths) return call.keys;
  return load_integer(address_of(*call.kv_lengths, batch), call.kv_lengths->dtype);
}

}  // namespace flashmoon::attn

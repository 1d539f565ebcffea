// A validated attention call. Every backend starts from `validate`, so the options mean one thing.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/layout.h"
#include "flashmoon/attention.h"

namespace flashmoon::attn {

/// Each addition to a running f32 sum is rounded, and over millions of keys that comes to percents.
/// So the backends cut longer runs of keys into parts of this many, and merge those.
inline constexpr int64_t kMaxRunKeys = 1 << 13;

/// The sizes and scalar options.
struct Problem {
  int64_t batch = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;
  int64_t value_depth = 0;
  double scale = 1;
  std::optional<double> softcap;
  /// How many keys a row sees on each side of its position. Causal makes `right` 0.
  int64_t left = 0;
  int64_t right = 0;
  int block_rows = 0;
  int block_cols = 0;
  int threads = 0;
  /// `automatic` only if the tensors are 16-bit.
  Precision precision = Precision::exact;

  /// A tiny scale, or an operand times it, would lose its digits in f32 or be flushed to 0. It is
  /// applied in two steps: `scale_factor()`, and then that factor's magnitude.
  bool has_tiny_scale() const { return scale != 0 && std::abs(scale) < 0x1p-32; }
  float scale_factor() const {
    const double root = std::copysign(std::sqrt(std::abs(scale)), scale);
    return static_cast<float>(has_tiny_scale() ? root : scale);
  }

  /// Query heads for each KV head.
  int64_t group() const { return heads / kv_heads; }

  /// Kernels treat the queries of the heads that share a KV head as one matrix of this many rows,
  /// so that they share its loads. Row r is query r / group of the group's head r % group.
  int64_t packed_rows() const { return queries * group(); }

  /// The keys within a query's bounds, before any mask.
  Range visible_keys(int64_t query, int64_t length) const {
    const int64_t position = query + length - queries;
    return Range{position - left, position + right + 1} & Range{0, length};
  }

  /// The keys within the bounds of at least one of these packed rows.
  Range keys_of_any(Range rows, int64_t length) const {
    return {visible_keys(rows.begin / group(), length).begin,
            visible_keys((rows.end - 1) / group(), length).end};
  }

  /// The keys within the bounds of all of these packed rows.
  Range keys_of_all(Range rows, int64_t length) const {
    return {visible_keys((rows.end - 1) / group(), length).begin,
            visible_keys(rows.begin / group(), length).end};
  }

  /// 2·(D + DV) for each query-key pair within bounds, when every length is Skv.
  double flops() const;
};

template <class Input, class Output>
struct Call : Problem {
  Input q, k, v;
  Output out;
  std::optional<Input> mask{};  ///< Already broadcast to [B,H,Sq,Skv].
  std::optional<Input> kv_lengths{};
  std::optional<Input> sinks{};
  std::optional<Output> lse{};

  /// Calls `function(name, view)` for each tensor that is present.
  void for_each_input(const auto& function) const {
    function("q", q);
    function("k", k);
    function("v", v);
    if (mask) function("mask", *mask);
    if (kv_lengths) function("kv_lengths", *kv_lengths);
    if (sinks) function("sinks", *sinks);
  }
  void for_each_output(const auto& function) const {
    function("out", out);
    if (lse) function("lse", *lse);
  }
};

using HostCall = Call<TensorView, MutableTensorView>;
using LayoutOptions = BasicAttentionOptions<Layout, Layout>;

/// Kernels take f32, f16 and bf16; the oracle also takes f64.
enum class Method : std::uint8_t { kernel, oracle };

/// The same options with each tensor passed through `input` or `output`.
template <class Result, class Options>
Result map_tensors(const Options& from, const auto& input, const auto& output) {
  Result to{.causal = from.causal,
            .scale = from.scale,
            .softcap = from.softcap,
            .window_left = from.window_left,
            .window_right = from.window_right,
            .block_rows = from.block_rows,
            .block_cols = from.block_cols,
            .threads = from.threads,
            .precision = from.precision};
  if (from.mask) to.mask = input(*from.mask);
  if (from.kv_lengths) to.kv_lengths = input(*from.kv_lengths);
  if (from.sinks) to.sinks = input(*from.sinks);
  if (from.lse) to.lse = output(*from.lse);
  return to;
}

/// [B,H,Sq,DV]. Throws unless q, k and v fit together.
Shape output_shape(const Layout& q, const Layout& k, const Layout& v);

/// Checks all that does not depend on where the tensors are or what they hold.
Problem check_layouts(const Layout& out, const Layout& q, const Layout& k, const Layout& v,
                      const LayoutOptions& options, Method method);

template <class Input, class Output>
Call<Input, Output> validate(const Output& out, const Input& q, const Input& k, const Input& v,
                             const BasicAttentionOptions<Input, Output>& options,
                             Method method = Method::kernel) {
  const auto layout = [](const Layout& view) { return view; };
  const Problem problem =
      check_layouts(out, q, k, v, map_tensors<LayoutOptions>(options, layout, layout), method);
  std::optional<Input> mask = options.mask;
  if (mask) {
    const Shape scores{problem.batch, problem.heads, problem.queries, problem.keys};
    mask = Input(mask->data, mask->dtype, scores, broadcast_strides(*mask, scores));
  }
  return {problem, q, k, v, out, mask, options.kv_lengths, options.sinks, options.lse};
}

/// `validate`, and what only host memory allows: null data, overlap and the lengths' range.
HostCall validate_on_host(const MutableTensorView& out, const TensorView& q, const TensorView& k,
                          const TensorView& v, const AttentionOptions& options,
                          Method method = Method::kernel);

/// The number of keys in use for one batch entry.
int64_t length_of(const HostCall& call, int64_t batch);

/// Overrides the choice of kernel, so that tests and benchmarks can reach every variant.
struct Tuning {
  enum class Kernel : std::uint8_t { automatic, prefill, decode };
  Kernel kernel = Kernel::automatic;
  int64_t splits = 0;  ///< Parts to cut the keys into; 0 chooses.
};

}  // namespace flashmoon::attn

// A validated attention call. Every backend starts from `validate`, so the options mean one thing.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "attention/checks.h"
#include "attention/dropout.h"
#include "attention/placement.h"
#include "flashmoon/attention.h"

namespace flashmoon::attn {

/// Each addition to a running f32 sum is rounded, and over millions of keys that comes to percents.
/// So the backends cut longer runs of keys into parts of this many, and merge those.
inline constexpr int64_t kMaxRunKeys = 1 << 13;

/// A mask's entries from here down to the lowest f32 are "faint": see cpu/mask_summary.h.
inline constexpr float kFaintBias = -0x1.fep127F;
/// A mask whose summary would take more memory has none, and none of its tiles are skipped.
inline constexpr int64_t kMaxSummaryBytes = 32 << 20;

/// The sizes and scalar options.
struct Problem {
  /// The sequences. If they are packed, `queries` or `keys` counts those of them all.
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
  /// `automatic` only if no tensor is f32.
  Precision precision = Precision::exact;
  /// The wider of k's and v's.
  DType cache_type = DType::f32;
  Dropout dropout;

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
  int64_t packed_rows(const Sequence& sequence) const { return sequence.queries * group(); }

  /// A sequence that has all of the queries and keys.
  Sequence whole() const { return {queries, keys}; }

  /// The keys within a query's bounds, before any mask.
  Range visible_keys(int64_t query, const Sequence& sequence) const {
    const int64_t position = sequence.position_of(query);
    return Range{position - left, position + right + 1} & Range{0, sequence.keys};
  }

  /// The keys within the bounds of at least one of these packed rows.
  Range keys_of_any(Range rows, const Sequence& sequence) const {
    return {visible_keys(rows.begin / group(), sequence).begin,
            visible_keys((rows.end - 1) / group(), sequence).end};
  }

  /// The keys within the bounds of all of these packed rows.
  Range keys_of_all(Range rows, const Sequence& sequence) const {
    return {visible_keys((rows.end - 1) / group(), sequence).begin,
            visible_keys(rows.begin / group(), sequence).end};
  }

  /// How many keys lie within the bounds of any row, when every sequence is `whole()`.
  int64_t keys_in_bounds() const { return keys_of_any({0, packed_rows()}, whole()).size(); }

  /// Whether causal gives late rows far more keys than early ones.
  bool is_uneven() const { return right < keys_in_bounds() / 2 && queries >= keys_in_bounds() / 2; }

  /// 2·(D + DV) for each query-key pair within bounds, when every sequence is `whole()`.
  double flops() const;
};

template <class Input, class Output>
struct Call : Problem, Placement<Input> {
  Input q, k, v;
  Output out;
  std::optional<Input> sinks{};
  std::optional<Output> lse{};
  /// These are already broadcast: to [B,H,Sq,Skv], to [B,H], and to their caches' rows.
  std::optional<Input> mask{}, alibi_slopes{}, k_scales{}, v_scales{};
  std::optional<Input> step{};

  /// Calls `function(name, view)` for each tensor that is present.
  void for_each_input(const auto& function) const {
    const auto if_present = [&](const char* name, const std::optional<Input>& view) {
      if (view) function(name, *view);
    };
    function("q", q);
    function("k", k);
    function("v", v);
    if_present("sinks", sinks);
    if_present("mask", mask);
    if_present("alibi_slopes", alibi_slopes);
    if_present("k_scales", k_scales);
    if_present("v_scales", v_scales);
    if_present("step", step);
    Placement<Input>::for_each_index(*this, if_present);
  }
  void for_each_output(const auto& function) const {
    function("out", out);
    if (lse) function("lse", *lse);
  }
};

using HostCall = Call<TensorView, MutableTensorView>;
using LayoutOptions = BasicAttentionOptions<Layout, Layout>;

/// The same options for another kind of memory. `view_of` takes and gives an optional tensor.
template <class Options, class Input, class Output>
Options converted(const BasicAttentionOptions<Input, Output>& from, const auto& view_of) {
  return {from.causal,
          from.scale,
          from.softcap,
          from.window_left,
          from.window_right,
          view_of(from.mask),
          view_of(from.kv_lengths),
          view_of(from.sinks),
          view_of(from.lse),
          from.block_rows,
          from.block_cols,
          from.threads,
          from.precision,
          view_of(from.q_lengths),
          view_of(from.q_offsets),
          view_of(from.kv_offsets),
          view_of(from.page_table),
          view_of(from.k_scales),
          view_of(from.v_scales),
          view_of(from.alibi_slopes),
          from.dropout,
          from.seed,
          view_of(from.step)};
}

template <class Input, class Output>
LayoutOptions layouts_of(const BasicAttentionOptions<Input, Output>& from) {
  return converted<LayoutOptions>(from, std::identity());
}

/// q's shape with V's depth. Throws unless q, k and v fit together.
Shape output_shape(const Layout& q, const Layout& k, const Layout& v);

/// Checks all that does not depend on where the tensors are or what they hold.
Problem check_layouts(const Layout& out, const Layout& q, const Layout& k, const Layout& v,
                      const LayoutOptions& options, Method method);

template <class Input, class Output>
Call<Input, Output> validate(const Output& out, const Input& q, const Input& k, const Input& v,
                             const BasicAttentionOptions<Input, Output>& options,
                             Method method = Method::kernel) {
  Call<Input, Output> call{check_layouts(out, q, k, v, layouts_of(options), method),
                           placement_in<Input>(options),
                           q,
                           k,
                           v,
                           out,
                           options.sinks,
                           options.lse};
  if (const auto& mask = options.mask) {
    call.mask = broadcast(*mask, {call.batch, call.heads, call.queries, call.keys});
  }
  if (const auto& slopes = options.alibi_slopes) {
    call.alibi_slopes = broadcast(*slopes, {call.batch, call.heads});
  }
  if (const auto& scales = options.k_scales)
    call.k_scales = broadcast(*scales, scales_shape(k, *scales));
  if (const auto& scales = options.v_scales)
    call.v_scales = broadcast(*scales, scales_shape(v, *scales));
  if (call.dropout) call.step = options.step;
  return call;
}

/// `validate`, and what only host memory allows: null data, overlap and the indices' ranges.
HostCall validate_on_host(const MutableTensorView& out, const TensorView& q, const TensorView& k,
                          const TensorView& v, const AttentionOptions& options,
                          Method method = Method::kernel);

inline Sequence sequence_at(const HostCall& call, int64_t index) {
  return sequence_at(call, call.q, call.k, index);
}

inline RowSeed row_seed_of(const HostCall& call, int64_t sequence, int64_t head, int64_t query) {
  const int64_t step = call.step ? load_integer(call.step->data, call.step->dtype) : 0;
  return call.dropout.row_seed(step, sequence, head, query);
}

/// Calls `function(sequence, run)` for all the keys in use.
void for_each_run(const HostCall& call, const auto& function) {
  for (int64_t index = 0; index < call.batch; ++index) {
    const Sequence sequence = sequence_at(call, index);
    for (Range keys{0, sequence.keys}; !keys.empty();) {
      const KeyRun run = first_run(call, call.k, sequence, keys);
      function(sequence, run);
      keys.begin = run.keys.end;
    }
  }
}

/// Stands for a k or v that is not in the host's memory. Validation reads none of their elements.
TensorView stand_in(const Layout& cache);

/// Overrides the choice of kernel, so that tests and benchmarks can reach every variant.
struct Tuning {
  enum class Kernel : std::uint8_t { automatic, prefill, decode };
  Kernel kernel = Kernel::automatic;
  int64_t splits = 0;  ///< Parts to cut the keys into; 0 chooses.
};

}  // namespace flashmoon::attn

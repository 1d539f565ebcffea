// The layers that remember a sequence in a state of fixed size, where attention has a cache.
#pragma once

#include "ops/operand.h"

namespace flashmoon::ops {

/// Whose rows are whose, and where their states are. All are i32, and are read when the op runs.
///
/// A sequence may save at any of its rows, also over the state that it loaded. No state is saved
/// twice, and none that one sequence saves is loaded by another; several may load the same.
struct Recurrence {
  /// [B+1], from 0: sequence b has the rows from offsets[b] up to offsets[b+1], which may be none.
  /// Later rows are padding: they save nothing, and give zeros. Without offsets each row is a
  /// sequence, which a GPU runs in one dispatch rather than three.
  std::optional<Operand> offsets;
  /// [B]: the state that a sequence starts from, or -1 for zeros.
  Operand loads;
  /// [T]: the state that receives what holds after this row, or -1 for none.
  Operand saves;
};

/// Gated DeltaNet, between its input and output projections. A causal convolution and a SiLU give a
/// row's q, k and v; q and k are scaled to the lengths 1/√DK and 1. Then for each value head, whose
/// state is S [DV,DK]:
///
///     S ← S · exp(decay[0] · softplus(a + decay[1]))
///     S ← S + sigmoid(b) · (v − S k) kᵀ
///     out = norm(S q) · silu(gate)
///
/// DK and DV are multiples of 4 up to 256, and C is 2·HK·DK + HV·DV. To keep within a GPU's
/// bindings, qkv, gate, b and a must be views of one buffer there, and the tensors of `rows` of
/// another. `states` must fit one binding.
struct GatedDelta {
  /// [T, HV·DV].
  Operand out;
  /// [T, C], before the convolution.
  Operand qkv;
  /// [T, HV·DV].
  Operand gate;
  /// [T, HV] each.
  Operand b, a;
  /// f32 [K, C], with K from 2 to 8: the transpose of a checkpoint's. The last row weighs the
  /// newest input.
  Operand convolution;
  /// f32 [2, HV]: −exp(A_log), then dt_bias.
  Operand decay;
  /// [DV].
  Norm norm;
  /// [N, HV, DV·DK].
  Operand states;
  /// [N, K−1, C]: the convolution's last inputs, oldest first, under the same indices.
  Operand tails;
  Recurrence rows;
  int64_t key_heads = 1;
  /// Value head h uses key head h % HK, as in GGUF, rather than h / (HV/HK).
  bool tiled_heads = false;
};

inline constexpr int64_t kMaxTaps = 8;

/// What is added to the squared length of q or k before it is scaled.
inline constexpr double kLengthEpsilon = 1e-6;

/// The sizes that a GatedDelta's operands imply, and where a head's channels start among the C.
struct DeltaHeads {
  int64_t key_heads, value_heads, key_depth, value_depth, taps;
  bool tiled;

  explicit DeltaHeads(const GatedDelta& op)
      : key_heads(op.key_heads),
        value_heads(op.b.shape[1]),
        key_depth((op.qkv.shape[1] - op.out.shape[1]) / (2 * key_heads)),
        value_depth(op.out.shape[1] / value_heads),
        taps(op.convolution.shape[0]),
        tiled(op.tiled_heads) {}

  /// The value heads that share a key head.
  int64_t group() const { return value_heads / key_heads; }
  int64_t value_head(int64_t key_head, int64_t member) const {
    return tiled ? member * key_heads + key_head : key_head * group() + member;
  }

  Range queries(int64_t key_head) const { return span(0, key_head, key_depth); }
  Range keys(int64_t key_head) const { return span(key_heads * key_depth, key_head, key_depth); }
  Range values(int64_t head) const { return span(2 * key_heads * key_depth, head, value_depth); }
  int64_t channels() const { return values(value_heads).begin; }

 private:
  static Range span(int64_t first, int64_t head, int64_t depth) {
    return {first + head * depth, first + (head + 1) * depth};
  }
};

/// The rows of a sequence, on the host.
inline Range rows_of(const Recurrence& rows, int64_t sequence) {
  if (!rows.offsets) return {sequence, sequence + 1};
  return {integer(*rows.offsets, sequence), integer(*rows.offsets, sequence + 1)};
}

inline int64_t first_padding_row(const Recurrence& rows) {
  return rows_of(rows, rows.loads.shape[0] - 1).end;
}

}  // namespace flashmoon::ops

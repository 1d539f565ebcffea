// Attention on the CPU:
//
//   q [B,H,Sq,D], k [B,HKV,Skv,D], v [B,HKV,Skv,DV]  ->  out [B,H,Sq,DV]
//
// Query head h reads KV head h / (H/HKV). Tensors are f32, f16 or bf16 in any mix, with any
// strides, and k and v may be i8 too; sums are f32. Every function may be called from several
// threads at once.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "flashmoon/precision.h"
#include "flashmoon/tensor.h"

namespace flashmoon {

/// The options of every backend. `Input` and `Output` are the views of the memory it works on.
///
/// Query i of a sequence has the position i + its keys - its queries. Those are Skv and Sq, unless
/// lengths or offsets say otherwise. A row that sees no key gives zeros. Lengths, offsets and page
/// numbers are i32 or i64.
template <class Input, class Output>
struct BasicAttentionOptions {
  /// A row sees the keys up to its position. Needs Sq <= Skv, if all sequences have those lengths.
  bool causal = false;
  /// Multiplies q·k. The default is 1/sqrt(D).
  std::optional<double> scale{};
  /// c > 0 turns each score into c·tanh(score/c), before the mask.
  std::optional<double> softcap{};
  /// A row sees at most this many keys before its position.
  std::optional<std::int64_t> window_left{};
  /// A row sees at most this many keys after its position.
  std::optional<std::int64_t> window_right{};
  /// Broadcast to [B,H,Sq,Skv]. Boolean (true is visible), or added to the scores (-inf hides).
  std::optional<Input> mask{};
  /// [B]. A sequence's keys from its length on are never read.
  std::optional<Input> kv_lengths{};
  /// [H] logits that join the softmax's denominator, neither scaled nor capped.
  std::optional<Input> sinks{};
  /// f32 [B,H,Sq]. Receives each row's log-sum-exp (natural log; -inf for an empty sum).
  std::optional<Output> lse{};
  /// Hints for the queries and keys in a tile; 0 chooses. They change only the summation order.
  int block_rows = 0;
  int block_cols = 0;
  /// The most CPU threads to use, counting the caller's; 0 is one for each core.
  int threads = 0;
  /// `automatic` is fast when q, k, v and the output all have 16 bits or fewer.
  Precision precision = Precision::automatic;
  /// [B]. A sequence's rows from its length on are padding, which sees no key.
  std::optional<Input> q_lengths{};
  /// [B+1], rising from 0. Packs the queries: q, out and lse have a batch of 1, and sequence b has
  /// their rows from q_offsets[b] up to q_offsets[b+1]. Rows after the last are padding.
  std::optional<Input> q_offsets{};
  /// [B+1]. The same for k and v.
  std::optional<Input> kv_offsets{};
  /// [B,P]. Makes k and v pools of pages, [pages,HKV,page size,D], and Skv P pages' worth. Key j of
  /// sequence b is in page page_table[b][j / page size]. Entries past its length are not used.
  std::optional<Input> page_table{};
  /// For a k or v of i8: what its numbers are multiplied by, broadcast to its shape but for the
  /// last axis. That has 1 scale for the row, or N for as many blocks, each a multiple of 16 wide.
  std::optional<Input> k_scales{};
  std::optional<Input> v_scales{};
  /// [H] or [B,H]. ALiBi: slope · |position - key| is taken from each score, after the softcap.
  std::optional<Input> alibi_slopes{};
  /// The chance, from 0 to 1, that a weight is dropped after the softmax. The others are divided by
  /// 1 - dropout, and lse is not affected.
  double dropout = 0;
  /// Dropout needs it. Which weights go depends on this, `step`, and the indices of the sequence,
  /// the head, the query and the key alone.
  std::optional<std::uint64_t> seed{};
  /// [1], i32 or i64, of which 32 bits count; the default is 0. Prepared work on a GPU reads it
  /// when it runs, and so can drop other weights each time.
  std::optional<Input> step{};
};

using AttentionOptions = BasicAttentionOptions<TensorView, MutableTensorView>;

/// Returns `out` in q's dtype.
Tensor attention(const TensorView& q, const TensorView& k, const TensorView& v,
                 const AttentionOptions& options = {});

/// Writes to `out`, which may have any of the three float types and must not overlap an input.
void attention_into(const MutableTensorView& out, const TensorView& q, const TensorView& k,
                    const TensorView& v, const AttentionOptions& options = {});

/// The result of attention over some of the keys.
struct PartialAttention {
  TensorView out;  ///< [B,H,Sq,DV]
  TensorView lse;  ///< [B,H,Sq]
};

/// Combines results over disjoint keys into the result over all of them, in the first part's
/// dtype. Give `sinks` to one part only, or they count once for each.
Tensor merge_attention(std::span<const PartialAttention> parts,
                       const std::optional<MutableTensorView>& lse = {});

namespace reference {

/// The oracle: the definition, computed row by row in f64 on one thread. Returns f64.
/// Its inputs and `lse` may also be f64.
Tensor attention(const TensorView& q, const TensorView& k, const TensorView& v,
                 const AttentionOptions& options = {});

}  // namespace reference
}  // namespace flashmoon

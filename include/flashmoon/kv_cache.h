// Writes new keys and values to a cache that attention reads: padded, packed or paged, in a float
// type or in 8 bits.
#pragma once

#include <optional>

#include "flashmoon/tensor.h"

namespace flashmoon {

/// These mean what they do in attention.h, with the new rows in the place of the queries. So the
/// same tensors describe a step's append and its attention.
template <class Input, class Output>
struct BasicAppendOptions {
  /// [B]. Each sequence's length with its new rows, which become its last keys.
  std::optional<Input> kv_lengths{};
  std::optional<Input> q_lengths{};
  std::optional<Input> q_offsets{};
  std::optional<Input> kv_offsets{};
  std::optional<Input> page_table{};
  /// For a cache of i8. Each receives its blocks' largest magnitudes / 127, and is not broadcast.
  std::optional<Output> k_scales{};
  std::optional<Output> v_scales{};
};

using AppendOptions = BasicAppendOptions<TensorView, MutableTensorView>;

/// Stores k [B,HKV,S,D] and v [B,HKV,S,DV] in the caches. If it throws, it has written nothing.
void append_kv(const MutableTensorView& k_cache, const MutableTensorView& v_cache,
               const TensorView& k, const TensorView& v, const AppendOptions& options = {});

namespace reference {

/// The oracle: the definition, element by element. Its floats may also be f64.
void append_kv(const MutableTensorView& k_cache, const MutableTensorView& v_cache,
               const TensorView& k, const TensorView& v, const AppendOptions& options = {});

}  // namespace reference
}  // namespace flashmoon

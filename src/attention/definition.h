// Attention's definition in f64, a row at a time, for the oracles. It shares only validation and
// dropout's hash with the kernels, and restates the options rather than use their key ranges.
#pragma once

#include <limits>
#include <vector>

#include "attention/problem.h"

namespace flashmoon::reference {

inline constexpr double kHidden = -std::numeric_limits<double>::infinity();

inline double element(const TensorView& view, int64_t i0, int64_t i1 = 0, int64_t i2 = 0,
                      int64_t i3 = 0) {
  return load_element(address_of(view, i0, i1, i2, i3), view.dtype);
}

/// A sequence's `count` rows, from `first` in one entry of a tensor's batch.
struct Span {
  int64_t entry, first, count;
};

Span span_of(const std::optional<TensorView>& offsets, const std::optional<TensorView>& lengths,
             int64_t rows, int64_t b);

/// The entry and the row of a cache that hold key j of sequence b.
std::pair<int64_t, int64_t> place_of(const attn::Placement<TensorView>& placement,
                                     const Layout& cache, Span keys, int64_t b, int64_t j);

/// One query's softmax over its sequence's keys.
struct Row {
  std::vector<double> query;
  /// q·k with the scale and the softcap, or kHidden for a key that it does not see.
  std::vector<double> capped;
  std::vector<double> weights;
  /// What dropout multiplies each weight by.
  std::vector<double> factors;
  double sink_weight = 0;
  double lse = 0;
};

/// Query head h of sequence b.
struct Head {
  Head(const attn::HostCall& call, const AttentionOptions& options, int64_t b, int64_t h);

  Row row(int64_t i) const;

  const attn::HostCall& call;
  const AttentionOptions& options;
  int64_t b, h, kv_head;
  Span queries, keys;
  /// Row after row.
  std::vector<double> k, v;
};

/// The row of a query of head h that sees no key.
Row blind_row(const attn::HostCall& call, int64_t h);

}  // namespace flashmoon::reference

// Where each sequence of a batch lies in its tensors: padded, packed end to end, or in pages.
// Attention and appending share it. `q` stands for either's new rows, and `k` for the cache.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

#include "core/element.h"
#include "core/layout.h"

namespace flashmoon::attn {

template <class Input>
struct Placement {
  std::optional<Input> q_lengths{}, q_offsets{}, kv_lengths{}, kv_offsets{}, page_table{};

  /// Whether sequence b is simply entry b of every tensor.
  bool is_padded() const { return !q_offsets && !kv_offsets && !page_table; }

  /// Calls `function(name, tensor)` for each of the five, present or not.
  static void for_each_index(auto& placement, const auto& function) {
    function("q_lengths", placement.q_lengths);
    function("q_offsets", placement.q_offsets);
    function("kv_lengths", placement.kv_lengths);
    function("kv_offsets", placement.kv_offsets);
    function("page_table", placement.page_table);
  }
};

template <class Input>
Placement<Input> placement_in(const auto& options) {
  return {options.q_lengths, options.q_offsets, options.kv_lengths, options.kv_offsets,
          options.page_table};
}

struct BatchSize {
  int64_t sequences = 0;
  /// Skv: the rows of k, or those of the pages in a row of the table.
  int64_t keys = 0;
};

/// Checks the types and shapes. `op` starts the messages.
BatchSize check_placement(std::string_view op, const Placement<Layout>& placement, const Layout& q,
                          const Layout& k);

/// Checks every length, offset and page number in use.
void check_indices(std::string_view op, const Placement<TensorView>& placement, const Layout& q,
                   const Layout& k, int64_t sequences);

/// The names are those of gpu/sequence.wgsl.
struct Sequence {
  /// How many are in use.
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t index = 0;
  /// The queries and the padding after them.
  int64_t padded_queries = 0;
  /// Where it starts in q, on the axes of batch and rows, and unless it is paged, in k.
  int64_t q_entry = 0;
  int64_t first_query = 0;
  int64_t kv_entry = 0;
  int64_t first_key = 0;

  int64_t position_of(int64_t query) const { return query + keys - queries; }
};

Sequence sequence_at(const Placement<TensorView>& placement, const Layout& q, const Layout& k,
                     int64_t index);

/// Neighbouring keys of a sequence, which are also neighbours in k: from `row` of `entry` on.
struct KeyRun {
  Range keys;
  int64_t entry = 0;
  int64_t row = 0;

  /// Removes up to `count` keys from the front, and returns them.
  KeyRun take(int64_t count) {
    const KeyRun front{keys & Range{keys.begin, keys.begin + count}, entry, row};
    keys.begin = front.keys.end;
    row += count;
    return front;
  }

  template <class View>
  View in(const View& cache) const {
    return cache.slice(0, entry, entry + 1).slice(2, row, row + keys.size());
  }
};

/// The run that `keys`, which are not empty, start with.
inline KeyRun first_run(const Placement<TensorView>& placement, const Layout& k,
                        const Sequence& sequence, Range keys) {
  if (!placement.page_table) return {keys, sequence.kv_entry, sequence.first_key + keys.begin};
  const TensorView& table = *placement.page_table;
  const int64_t slot = keys.begin / k.shape[2];
  return {{keys.begin, std::min(keys.end, (slot + 1) * k.shape[2])},
          load_integer(address_of(table, sequence.index, slot), table.dtype),
          keys.begin % k.shape[2]};
}

}  // namespace flashmoon::attn

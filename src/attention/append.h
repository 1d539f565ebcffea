// A validated call of append_kv, which every backend starts from.
#pragma once

#include <array>

#include "attention/checks.h"
#include "attention/placement.h"
#include "flashmoon/kv_cache.h"

namespace flashmoon::attn {

template <class Input, class Output>
struct Append : Placement<Input> {
  /// The keys or the values.
  struct Side {
    Input rows;
    Output cache;
    std::optional<Output> scales;
  };

  std::array<Side, 2> sides;
  BatchSize size{};

  /// Calls `function(name, view)` for each tensor that is present.
  void for_each_input(const auto& function) const {
    function("k", sides[0].rows);
    function("v", sides[1].rows);
    Placement<Input>::for_each_index(*this, [&](const char* name, const auto& view) {
      if (view) function(name, *view);
    });
  }
  void for_each_output(const auto& function) const {
    function("k_cache", sides[0].cache);
    function("v_cache", sides[1].cache);
    if (sides[0].scales) function("k_scales", *sides[0].scales);
    if (sides[1].scales) function("v_scales", *sides[1].scales);
  }
};

using HostAppend = Append<TensorView, MutableTensorView>;

/// Checks all that does not depend on where the tensors are or what they hold.
BatchSize check_append_layouts(const Append<Layout, Layout>& call, Method method);

template <class Input, class Output>
Append<Input, Output> validate_append(const Output& k_cache, const Output& v_cache, const Input& k,
                                      const Input& v,
                                      const BasicAppendOptions<Input, Output>& options,
                                      Method method = Method::kernel) {
  const BatchSize size =
      check_append_layouts({placement_in<Layout>(options),
                            {{{k, k_cache, options.k_scales}, {v, v_cache, options.v_scales}}}},
                           method);
  return {placement_in<Input>(options),
          {{{k, k_cache, options.k_scales}, {v, v_cache, options.v_scales}}},
          size};
}

/// Checks the lengths, offsets and page numbers of `sequences`, as `check_indices` does and more.
void check_append_indices(const Placement<TensorView>& placement, const Layout& rows,
                          const Layout& cache, int64_t sequences);

/// Calls `function(from, to)` for each run of new rows and the run of the cache that it goes to.
void for_each_appended_run(const Placement<TensorView>& placement, const Layout& rows,
                           const Layout& cache, int64_t sequences, const auto& function) {
  for (int64_t index = 0; rows.elements() > 0 && index < sequences; ++index) {
    const Sequence sequence = sequence_at(placement, rows, cache, index);
    for (int64_t query = 0; query < sequence.queries;) {
      const KeyRun to =
          first_run(placement, cache, sequence, {sequence.position_of(query), sequence.keys});
      function(KeyRun{to.keys, sequence.q_entry, sequence.first_query + query}, to);
      query += to.keys.size();
    }
  }
}

/// `validate_append`, and what only host memory allows: null data, overlap and the indices' ranges.
HostAppend validate_append_on_host(const MutableTensorView& k_cache,
                                   const MutableTensorView& v_cache, const TensorView& k,
                                   const TensorView& v, const AppendOptions& options,
                                   Method method = Method::kernel);

}  // namespace flashmoon::attn

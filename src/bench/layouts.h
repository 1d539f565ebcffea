// Times attention on packed batches, pages, 8-bit caches, masks and awkward sizes, each beside the
// plain problem that it should be compared with.
#pragma once

#include "bench/attention.h"

namespace flashmoon::bench {

struct LayoutCase {
  /// A mask that hides nine tenths: the keys after the first tenth, or those of other documents.
  enum class Mask : std::uint8_t { none, padding, documents };

  Scenario scenario;
  /// The name of an earlier case; empty for a plain one.
  std::string baseline{};
  /// Those of packed sequences, which together have the scenario's queries and keys.
  std::vector<std::int32_t> lengths{};
  /// The pages are shuffled.
  int64_t page_keys = 0;
  /// The scales in a row of an 8-bit cache.
  int64_t scales = 0;
  Mask mask = Mask::none;
  /// Boolean, or f32 with 0 and the lowest number.
  DType mask_type = DType::boolean;
};

std::vector<LayoutCase> layout_suite();

/// FLOPs leave out the mask. Throws if an output is further from the oracle than rounding explains.
Async<AttentionResult> measure_layout(const LayoutCase& layout, const Settings& settings);

}  // namespace flashmoon::bench

// A Batch as the ops read it: arrays of i32 in one buffer, which a step writes in one go.
#pragma once

#include "llm/batch.h"

namespace flashmoon::llm {

/// The sizes that a program is compiled for. A batch may be smaller, and the rest is padding.
struct BatchShape {
  int64_t rows = 0;
  int64_t sequences = 0;
  /// Otherwise each sequence has one row.
  bool is_packed = false;
  /// The pages in a row of the table.
  int64_t pages = 0;

  int64_t words() const { return rows * (4 + ops::kRuleWords) + sequences * (2 + pages) + 1; }
  auto operator<=>(const BatchShape&) const = default;
};

/// Neighbouring rows of one entry.
struct Rows {
  const Batch::Entry* entry;
  Range positions;
  /// Where the first of them lay among the rows that were just read, if these go on from there.
  int64_t source = 0;
};

struct BatchTensors {
  /// For each row: where its token is among all the slots', its position, and its row of the cache.
  ops::Operand places, positions, cache_rows;
  /// For each row: see Rows::source.
  ops::Operand sources;
  ops::Operand rules;  ///< [rows,kRuleWords]
  /// For each sequence, as attention takes them.
  ops::Operand lengths, page_table;
  std::optional<ops::Operand> offsets;

  /// Views of the first `shape.words()` of `words`.
  BatchTensors(const BatchShape& shape, const ops::Operand& words);
};

/// The words for these rows. A slot holds `slot_tokens`.
std::vector<std::int32_t> words_for(const BatchShape& shape, std::span<const Rows> sequences,
                                    int64_t slot_tokens);

}  // namespace flashmoon::llm

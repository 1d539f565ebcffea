// A Batch as the ops read it: arrays of i32 in one buffer, which a step writes in one go.
#pragma once

#include "llm/batch.h"
#include "llm/config.h"

namespace flashmoon::llm {

/// The sizes that a program is compiled for. A batch may be smaller, and the rest is padding.
struct BatchShape {
  int64_t rows = 0;
  int64_t sequences = 0;
  /// Otherwise each sequence has one row.
  bool is_packed = false;
  /// The pages in a row of the table, and in one of the sliding layers' table if there is that.
  int64_t pages = 0;
  int64_t window_pages = 0;

  int64_t words() const {
    return rows * (6 + ops::kRuleWords) + sequences * (4 + pages + window_pages) + 1;
  }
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
  /// Where keys and values are: each row's own, and each sequence's as attention takes them.
  struct Paging {
    ops::Operand cache_rows, lengths, page_table;
  };

  /// For each row: where its token is among all the slots', and its row of the rotations.
  ops::Operand places, positions;
  /// For each row: see Rows::source.
  ops::Operand sources;
  ops::Operand rules;  ///< [rows,kRuleWords]
  std::optional<ops::Operand> offsets;
  /// To the sliding layers, a sequence starts at the first page of its window.
  Paging whole, window;
  /// As in ops::Recurrence.
  ops::Operand loads, saves;

  /// Views of the first `shape.words()` of `words`.
  BatchTensors(const BatchShape& shape, const ops::Operand& words);
};

/// The words for these rows. A slot holds `slot_tokens`.
std::vector<std::int32_t> words_for(const BatchShape& shape, std::span<const Rows> sequences,
                                    int64_t slot_tokens, const Config& config);

}  // namespace flashmoon::llm

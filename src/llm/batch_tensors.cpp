#include "llm/batch_tensors.h"

#include <algorithm>
#include <cstring>

namespace flashmoon::llm {

BatchTensors::BatchTensors(const BatchShape& shape, const ops::Operand& words) {
  int64_t used = 0;
  const auto next = [&](const Shape& part) {
    ops::Operand view(words.data + 4 * used, DType::i32, part);
    used += view.elements();
    return view;
  };
  for (ops::Operand* each : {&places, &positions, &cache_rows, &sources})
    *each = next({shape.rows});
  rules = next({shape.rows, ops::kRuleWords});
  lengths = next({shape.sequences});
  page_table = next({shape.sequences, shape.pages});
  if (shape.is_packed) offsets = next({shape.sequences + 1});
}

std::vector<std::int32_t> words_for(const BatchShape& shape, std::span<const Rows> sequences,
                                    int64_t slot_tokens) {
  std::vector<std::int32_t> words(shape.words());
  const BatchTensors to(shape, {words.data(), {shape.words()}});
  const auto set = [](const ops::Operand& array, int64_t index, int64_t value) {
    ops::integer(array, index) = static_cast<std::int32_t>(value);
  };
  const auto set_rule = [&](int64_t row, const ops::SampleRule& rule) {
    std::memcpy(&ops::integer(to.rules, row), &rule, sizeof rule);
  };

  int64_t row = 0;
  for (int64_t index = 0; const auto& [entry, positions, source] : sequences) {
    ops::SampleRule rule = entry->rule.value_or(ops::SampleRule{});
    if (entry->rule) rule.history = entry->slot;
    for (int64_t at = positions.begin; at < positions.end; ++at, ++row) {
      set(to.places, row, entry->slot * slot_tokens + at);
      set(to.positions, row, at);
      set(to.cache_rows, row, entry->pages[at / kPageTokens] * kPageTokens + at % kPageTokens);
      set(to.sources, row, source + at - positions.begin);
      rule.position = static_cast<std::int32_t>(at + 1);
      set_rule(row, rule);
    }
    set(to.lengths, index, positions.end);
    std::copy_n(entry->pages.begin(), ceil_div(positions.end, kPageTokens),
                &ops::integer(to.page_table, index++));
    if (to.offsets) set(*to.offsets, index, row);
  }

  // A sequence of padding has no keys. A row of it is not cached, and gives no token.
  for (int64_t index = std::ssize(sequences); to.offsets && index < shape.sequences; ++index) {
    set(*to.offsets, index + 1, row);
  }
  for (; row < shape.rows; ++row) {
    set(to.cache_rows, row, -1);
    set_rule(row, {});
  }
  return words;
}

}  // namespace flashmoon::llm

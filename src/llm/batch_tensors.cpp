#include "llm/batch_tensors.h"

#include <algorithm>
#include <cstring>

namespace flashmoon::llm {
namespace {

void set(const ops::Operand& array, int64_t index, int64_t value) {
  ops::integer(array, index) = static_cast<std::int32_t>(value);
}

/// For the sequence `index`, whose rows start at `row`, and which sees its pages from `first_page`.
void set_paging(const BatchTensors::Paging& to, int64_t index, int64_t row, Range positions,
                std::span<const Page> pages, int64_t first_page) {
  for (int64_t at = positions.begin; at < positions.end; ++at) {
    set(to.cache_rows, row++, pages[at / kPageTokens] * kPageTokens + at % kPageTokens);
  }
  set(to.lengths, index, positions.end - first_page * kPageTokens);
  std::copy(pages.begin() + first_page, pages.begin() + ceil_div(positions.end, kPageTokens),
            &ops::integer(to.page_table, index));
}

}  // namespace

BatchTensors::BatchTensors(const BatchShape& shape, const ops::Operand& words) {
  int64_t used = 0;
  const auto next = [&](const Shape& part) {
    ops::Operand view(words.data + 4 * used, DType::i32, part);
    used += view.elements();
    return view;
  };
  for (ops::Operand* each :
       {&places, &positions, &sources, &whole.cache_rows, &window.cache_rows, &saves}) {
    *each = next({shape.rows});
  }
  rules = next({shape.rows, ops::kRuleWords});
  for (ops::Operand* each : {&whole.lengths, &window.lengths, &loads}) {
    *each = next({shape.sequences});
  }
  whole.page_table = next({shape.sequences, shape.pages});
  window.page_table = next({shape.sequences, shape.window_pages});
  if (shape.is_packed) offsets = next({shape.sequences + 1});
}

std::vector<std::int32_t> words_for(const BatchShape& shape, std::span<const Rows> sequences,
                                    int64_t slot_tokens, const Config& config) {
  std::vector<std::int32_t> words(shape.words());
  const BatchTensors to(shape, {words.data(), {shape.words()}});
  const auto set_rule = [&](int64_t row, const ops::SampleRule& rule) {
    std::memcpy(&ops::integer(to.rules, row), &rule, sizeof rule);
  };
  // A sequence of padding has no keys and no state. A row of it is not cached, and gives no token.
  for (const ops::Operand& none : {to.whole.cache_rows, to.window.cache_rows, to.saves, to.loads}) {
    std::fill_n(&ops::integer(none), none.shape[0], -1);
  }

  int64_t row = 0;
  std::int32_t masks = 0;
  for (int64_t index = 0; const auto& [entry, positions, source] : sequences) {
    set_paging(to.whole, index, row, positions, entry->pages, 0);
    if (config.window_left) {
      set_paging(to.window, index, row, positions, entry->window_pages,
                 pages_in_window(positions, *config.window_left).begin);
    }
    set(to.loads, index++, entry->state.value_or(-1));
    ops::SampleRule rule = entry->rule.value_or(ops::SampleRule{});
    if (entry->rule) rule.history = entry->slot;
    for (int64_t at = positions.begin; at < positions.end; ++at, ++row) {
      set(to.places, row, entry->slot * slot_tokens + at);
      set(to.positions, row, at + (entry->is_long ? config.short_text().value() : 0));
      set(to.sources, row, source + at - positions.begin);
      if (entry->saved_states.contains(at + 1)) set(to.saves, row, entry->saved_states.at(at + 1));
      rule.position = static_cast<std::int32_t>(at + 1);
      if (entry->is_masked) rule.mask = masks++;
      set_rule(row, rule);
    }
    if (to.offsets) set(*to.offsets, index, row);
  }

  for (int64_t index = std::ssize(sequences); to.offsets && index < shape.sequences; ++index) {
    set(*to.offsets, index + 1, row);
  }
  for (; row < shape.rows; ++row) set_rule(row, {});
  return words;
}

}  // namespace flashmoon::llm

// Checks the positions, tokens and states that an op reads from host memory.
#include <utility>

#include "core/message.h"
#include "ops/check.h"

namespace flashmoon::ops {
namespace {

void check_position(std::string_view op_name, int64_t position, int64_t capacity) {
  require(position >= 0 && position < capacity, op_name, ": position ", position,
          " is outside 0 to ", capacity - 1);
}

void check_token(std::string_view op_name, const Operand& tokens, int64_t position,
                 int64_t vocabulary) {
  const std::int32_t token = integer(tokens, position);
  require(token >= 0 && token < vocabulary, op_name, ": token ", token, " at position ", position,
          " is outside a vocabulary of ", vocabulary);
}

void check_recurrence(std::string_view op_name, const Recurrence& rows, int64_t states) {
  const auto state_at = [&](const Operand& indices, int64_t index) {
    const int64_t state = integer(indices, index);
    require(state >= -1 && state < states, op_name, ": state ", state, " is outside -1 to ",
            states - 1);
    return state;
  };
  std::vector<int64_t> saver(states, -1);
  for (int64_t sequence = 0; sequence < rows.loads.shape[0]; ++sequence) {
    const auto [begin, end] = rows_of(rows, sequence);
    require((sequence > 0 || begin == 0) && begin <= end && end <= rows.saves.shape[0], op_name,
            ": sequence ", sequence, " has rows ", begin, " to ", end,
            ", but offsets must rise from 0 to at most ", rows.saves.shape[0]);
    for (int64_t t = begin; t < end; ++t) {
      const int64_t state = state_at(rows.saves, t);
      require(state < 0 || std::exchange(saver[state], sequence) < 0, op_name, ": state ", state,
              " is saved twice");
    }
  }
  for (int64_t sequence = 0; sequence < rows.loads.shape[0]; ++sequence) {
    const int64_t state = rows_of(rows, sequence).empty() ? -1 : state_at(rows.loads, sequence);
    if (state < 0 || saver[state] < 0) continue;
    require(saver[state] == sequence, op_name, ": sequence ", sequence, " loads state ", state,
            ", which sequence ", saver[state], " saves");
  }
}

}  // namespace

void check_contents(const AnyOp& op) {
  if (const auto* embed = std::get_if<Embed>(&op)) {
    for (int64_t t = 0; t < embed->out.shape[0]; ++t) {
      check_position("embed", position_of(*embed, t), embed->tokens.shape[0]);
      check_token("embed", embed->tokens, position_of(*embed, t), rows_of(embed->table));
    }
  } else if (const auto* rope = std::get_if<Rope>(&op)) {
    for (int64_t t = 0; t < rope->out.shape[0]; ++t) {
      check_position("rope", position_of(*rope, t), rope->rotations.shape[0]);
      if (rope->cache) check_position("rope", cache_row_of(*rope, t), rope->cache->keys.shape[1]);
    }
  } else if (const auto* delta = std::get_if<GatedDelta>(&op)) {
    check_recurrence("gated_delta", delta->rows, delta->states.shape[0]);
  } else if (const auto* sample = std::get_if<Sample>(&op)) {
    const int64_t length = first_position(sample->length, 0);
    check_position("sample", length, sample->tokens.shape[0]);
    const int64_t penalised = rule_of(*sample).has_penalty() ? length : 0;
    for (int64_t position = 0; position < penalised; ++position) {
      check_token("sample", sample->tokens, position, sample->logits.shape[0]);
    }
  }
}

}  // namespace flashmoon::ops

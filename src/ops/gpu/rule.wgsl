// A row's SampleRule: see sampling.h.

const LOWEST = -0x1.fffffep127f;
const CHUNK = 4u * CHUNK_QUADS;

struct Rule {
  row: u32,
  history: u32,
  position: u32,
  reply_start: u32,
  biases: u32,
  alternatives: u32,
  is_given: bool,
  seed: u32,
  top_k: u32,
  temperature: f32,
  top_p: f32,
  min_p: f32,
  repetition_penalty: f32,
  presence_penalty: f32,
  frequency_penalty: f32,
  mask: i32,
}

fn rule_word(row: u32, index: u32) -> u32 { return rules_bits(rules_row(0u, 0u, row), index); }
fn rule_float(row: u32, index: u32) -> f32 { return bitcast<f32>(rule_word(row, index)); }

fn rule_at(row: u32) -> Rule {
  let position = rule_word(row, 1u) + length_bits(length_row(0u, 0u, 0u), 0u);
  return Rule(row, rule_word(row, 0u), position, rule_word(row, 2u), rule_word(row, 3u),
              rule_word(row, 4u), rule_word(row, 5u) != 0u, rule_word(row, 6u), rule_word(row, 7u),
              rule_float(row, 8u), rule_float(row, 9u), rule_float(row, 10u), rule_float(row, 11u),
              rule_float(row, 12u), rule_float(row, 13u), bitcast<i32>(rule_word(row, 14u)));
}

fn is_padding(rule: Rule) -> bool { return rule.history >= params.histories; }

fn token_at(rule: Rule, position: u32) -> u32 {
  return tokens_bits(tokens_row(0u, 0u, rule.history), position);
}

// What config.json and generation_config.json say about a model.
#pragma once

#include <string_view>
#include <vector>

#include "core/arithmetic.h"
#include "flashmoon/model.h"

namespace flashmoon::llm {

/// RoPE: a frequency for each pair of a head, and what multiplies the cosines and sines.
struct Frequencies {
  std::vector<double> values;
  double factor = 1;
  /// The context that scaling stretches the model to, if it says so.
  int64_t stretched_context = 0;
};

struct Config {
  int64_t vocabulary = 0;
  int64_t hidden = 0;
  int64_t intermediate = 0;
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  int64_t max_context = 0;
  double epsilon = 0;
  bool tied_embeddings = false;
  bool qkv_bias = false;
  bool output_bias = false;
  bool qk_norm = false;
  Frequencies frequencies;

  int64_t cache_bytes_per_token(DType kv) const {
    return 2 * layers * kv_heads * head_size * size_of(kv);
  }
};

/// Refuses, by name, any architecture or option whose maths the decoder does not do.
Config parse_config(std::string_view config_json);

/// Throws for a token outside the vocabulary.
void check_tokens(const Config& config, std::span<const Token> tokens);

class Fields;
Frequencies parse_frequencies(const Fields& config, int64_t head_size, int64_t max_positions);

struct GenerationDefaults {
  Sampling sampling;
  std::vector<Token> end_tokens;
};

/// Options that flashmoon's sampler lacks are reported to `log`.
GenerationDefaults parse_generation_defaults(std::string_view config_json,
                                             const std::optional<std::string>& generation_json,
                                             const std::function<void(std::string_view)>& log);

}  // namespace flashmoon::llm

// What config.json says about a model.
#pragma once

#include <string_view>
#include <vector>

#include "core/arithmetic.h"
#include "flashmoon/model.h"
#include "llm/source.h"

namespace flashmoon::llm {

/// RoPE: a frequency for each pair of a head, and what multiplies the cosines and sines.
struct Frequencies {
  std::vector<double> values;
  double factor = 1;
  /// The context that scaling stretches the model to, if it says so.
  int64_t stretched_context = 0;
};

struct LayerConfig {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  int64_t intermediate = 0;
  /// Which of the config's rotations it has.
  std::size_t rotation = 0;
  /// As attention's option. Without it, a token sees all before it.
  std::optional<int64_t> window_left{};
  bool qkv_bias = false;
  bool output_bias = false;
  bool qk_norm = false;

  int64_t query_width() const { return heads * head_size; }
  int64_t kv_width() const { return kv_heads * head_size; }
  int64_t qkv_width() const { return query_width() + 2 * kv_width(); }
};

struct Config {
  int64_t vocabulary = 0;
  int64_t hidden = 0;
  int64_t max_context = 0;
  double epsilon = 0;
  bool tied_embeddings = false;
  std::vector<LayerConfig> layers;
  std::vector<Frequencies> rotations;
  /// The safetensors file or index, if the config names one.
  std::string weights_file;
};

/// What to do about weights that are quantized already, and about an adapter.
inline constexpr const char* kUseTheOriginal =
    "Use the model that they were made from, and set `weights` to q8 or q4 to quantize it";
inline constexpr const char* kMergeIt =
    "Merge it into its base model with PEFT's merge_and_unload, then call save_pretrained";
inline constexpr const char* kAdapterConfig = "adapter_config.json";

/// If there is an adapter in its place, the error says so.
Async<std::string> read_config_json(const Sources& files);

/// Refuses, by name, any family or option whose maths the decoder does not do.
Config parse_config(std::string_view config_json);

/// Throws for a token outside the vocabulary.
void check_tokens(const Config& config, std::span<const Token> tokens);

class Fields;
Frequencies parse_frequencies(const Fields& config, int64_t head_size, int64_t max_positions);

}  // namespace flashmoon::llm

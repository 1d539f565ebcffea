// A model's sizes and maths, whatever its family and format.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/arithmetic.h"
#include "flashmoon/model.h"

namespace flashmoon::llm {

/// RoPE, for heads of one size.
struct Rotation {
  int64_t head_size = 0;
  /// One for each pair that turns, which may be few or none.
  std::vector<double> frequencies{};
  /// What multiplies their cosines and sines.
  double factor = 1;
  /// The context that scaling stretches the model to, if it says so.
  int64_t stretched_context = 0;
  /// LongRoPE: every token of a text that is longer than `short_text` has other frequencies.
  std::optional<int64_t> short_text{};
  std::vector<double> long_frequencies{};
};

struct AttentionConfig {
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  /// Which of the config's rotations it has.
  std::size_t rotation = 0;
  /// Whether a token sees only the config's window.
  bool slides = false;
  /// As attention's option.
  std::optional<double> scale{};
  bool qkv_bias = false;
  bool output_bias = false;
  bool qk_norm = false;
  /// Each value head gets a norm without weights.
  bool value_norm = false;
  /// One projection gives both.
  bool keys_are_values = false;
  /// The result is multiplied by the sigmoid of a further projection.
  bool output_gate = false;
  /// An earlier layer, whose keys and values it uses for want of its own.
  std::optional<std::size_t> cache_of{};

  int64_t kv_width() const { return cache_of ? 0 : kv_heads * head_size; }
  int64_t output_width() const { return heads * head_size; }
  /// Queries, keys, values and the gate, in that order.
  int64_t input_width() const { return (output_gate ? 2 : 1) * output_width() + 2 * kv_width(); }
};

/// The gated delta rule: see ops/recurrent.h.
struct DeltaConfig {
  int64_t key_heads = 0;
  int64_t value_heads = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;
  /// Of the convolution.
  int64_t taps = 0;

  int64_t output_width() const { return value_heads * value_size; }
  int64_t channels() const { return 2 * key_heads * key_size + output_width(); }
  /// Those, the gate, and two numbers for each value head.
  int64_t input_width() const { return channels() + output_width() + 2 * value_heads; }
};

struct LayerConfig {
  /// What lets a token draw on earlier ones. It lies between two projections.
  std::variant<AttentionConfig, DeltaConfig> mixer;
  int64_t intermediate = 0;

  const AttentionConfig* attention() const { return std::get_if<AttentionConfig>(&mixer); }
  const DeltaConfig* delta() const { return std::get_if<DeltaConfig>(&mixer); }
  /// Whether it keeps anything of the tokens that pass through.
  bool remembers() const { return attention() == nullptr || !attention()->cache_of; }

  int64_t mixer_inputs() const {
    return std::visit([](const auto& any) { return any.input_width(); }, mixer);
  }
  int64_t mixer_outputs() const {
    return std::visit([](const auto& any) { return any.output_width(); }, mixer);
  }
};

/// Gemma 4's second embedding, of which each layer takes a slice.
struct LayerInputsConfig {
  int64_t vocabulary = 0;
  int64_t slices = 0;
  int64_t slice_width = 0;

  int64_t width() const { return slices * slice_width; }
};

/// How a checkpoint's tensors differ from what the ops take.
struct Storage {
  /// The weights of norms are 1 less than their factors.
  bool norms_lack_one = false;
  /// RoPE's pairs are neighbouring rows, rather than half a head apart.
  bool interleaved_pairs = false;
  /// The delta rule's decay is stored as the logarithm of its negation.
  bool log_decay = true;
  /// As GatedDelta's option.
  bool tiled_heads = false;
  /// The safetensors file or index, if the config names one.
  std::string weights_file{};
};

/// No model has both layers that slide and recurrent ones.
struct Config {
  int64_t vocabulary = 0;
  int64_t hidden = 0;
  int64_t max_context = 0;
  double epsilon = 0;
  bool tied_embeddings = false;
  std::vector<LayerConfig> layers;
  std::vector<Rotation> rotations;
  /// How many earlier tokens a sliding layer sees, if any layer slides.
  std::optional<int64_t> window_left;

  ops::Activation activation = ops::Activation::silu;
  double embedding_scale = 1;
  /// Each block's result gets a norm before it is added to the stream.
  bool norms_results = false;
  /// Each layer ends by multiplying the stream by a number of its own.
  bool scales_layers = false;
  std::optional<LayerInputsConfig> layer_inputs;
  std::optional<double> logit_softcap;
  Storage storage;

  bool is_recurrent() const;
  /// The longest text that has LongRoPE's short frequencies, if the model has those.
  std::optional<int64_t> short_text() const;
};

/// Throws for a token outside the vocabulary.
void check_tokens(const Config& config, std::span<const Token> tokens);

}  // namespace flashmoon::llm

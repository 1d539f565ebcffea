// Runs language models from their Hugging Face or GGUF files. docs/models.md lists the families.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "flashmoon/model_files.h"
#include "flashmoon/ops.h"
#include "flashmoon/tokenizer.h"

namespace flashmoon {

namespace llm {
struct Access;
struct ModelState;
class Runner;
}  // namespace llm

class Engine;

using ops::Sampling;

struct ModelOptions {
  /// The CPU when empty.
  std::optional<gpu::Device> device{};
  /// The most CPU threads to use; 0 is one for each core, within a container's quota.
  int threads = 0;
  /// q8 or q4 quantizes the matrices as they load. The default keeps the checkpoint's types.
  std::optional<DType> weights{};
  /// Receives warnings about the model's files.
  std::function<void(std::string_view)> on_warning{};
};

/// How far one computation of a model is from another.
struct Agreement {
  /// The largest difference, as a share of the largest value.
  double error = 0;
  double tolerance = 0;
  /// The op with that error: the first beyond the tolerance, or else the worst.
  std::string op;

  bool matches() const { return error <= tolerance; }
};

/// Weights, tokenizer and defaults. Immutable and cheap to copy; sequences share it.
class Model {
 public:
  /// If it does not fit, OutOfMemory says how much it needs, and which `weights` would fit.
  explicit Model(const ModelFiles& files, const ModelOptions& options = {});

  const Tokenizer& tokenizer() const;
  /// From generation_config.json.
  const Sampling& default_sampling() const;
  /// The longest context that the model was made for.
  std::int64_t max_context() const;

  /// The MATCH gate: a short input through the first layer and a slice of the output head, as
  /// prefill and as decode, here and on the CPU. Cheap enough for every start on a GPU.
  Agreement check_against_cpu() const;
  /// The same input through the whole model, op by op, here and in f64.
  Agreement check_against_reference() const;

 private:
  friend struct llm::Access;
  Model() = default;
  std::shared_ptr<const llm::ModelState> state_;
};

/// Whether to draft tokens from the prompt and the reply so far, and check several in one step.
/// That speeds up a reply that copies, and changes no token unless rounding turns a near tie.
enum class Speculation : std::uint8_t {
  automatic,  ///< While it is expected to pay.
  on,         ///< Whenever there is a guess.
  off,
};

struct SequenceOptions {
  /// The cache's type: f16, f32 for exact work, or q8 for about half the memory of f16.
  DType kv = DType::f16;
  /// The most tokens in a prompt and its reply. 0 suits the memory at hand.
  std::int64_t context = 0;
  /// `automatic` is fast unless the cache is f32.
  Precision precision = Precision::automatic;
  Speculation speculate = Speculation::automatic;
};

/// Some of a reply's text. It never splits a character.
struct Piece {
  std::string_view text;
  /// Whether it is within <think> and </think>, the tags included. These two stand for the markers
  /// of every family.
  bool thinking = false;
  /// The tokens generated so far.
  std::int64_t tokens = 0;
};

struct GenerateOptions {
  /// The default is the model's.
  std::optional<Sampling> sampling{};
  /// The default is the model's `max_new_tokens`, or else as many as the context holds.
  std::optional<std::int64_t> max_tokens{};
  /// The text ends before the first of these.
  std::vector<std::string> stop{};
  bool logprobs = false;
  std::function<void(const Piece&)> on_text{};
  /// Asked before each token and each chunk of the prompt.
  std::function<bool()> cancelled{};
  /// Told how many of the prompt's tokens have been read, the reused ones included: before each
  /// chunk, and with `read == total` before the first text.
  std::function<void(std::int64_t read, std::int64_t total)> on_prompt{};
  /// Added to these tokens' logits, before the penalties. At most 1,024; -100 all but bans a token.
  std::map<Token, float> logit_bias{};
  /// How many of the likeliest tokens to report at each position, up to 20.
  int top_logprobs = 0;
};

enum class FinishReason : std::uint8_t {
  stop,     ///< An end token or a stop string.
  length,   ///< `max_tokens`.
  context,  ///< The context is full.
  cancelled,
};

std::string to_string(FinishReason reason);

struct TokenLogprob {
  Token token = 0;
  float logprob = 0;
};

struct Generation {
  /// With the end token, if it was reached.
  std::vector<Token> ids;
  /// Of each id, before any sampling transform; empty unless asked for.
  std::vector<float> logprobs;
  std::string text;
  FinishReason finish_reason = FinishReason::stop;
  std::int64_t prompt_tokens = 0;
  /// Those of them that were already in the cache.
  std::int64_t reused_tokens = 0;
  /// Until the first token, and from then until the last.
  double prefill_seconds = 0;
  double decode_seconds = 0;
  /// For each id, the likeliest tokens first, as in `logprobs`; empty unless asked for.
  std::vector<std::vector<TokenLogprob>> top_logprobs{};
  /// The tokens that were drafted, and those of them that were right.
  std::int64_t drafted_tokens = 0;
  std::int64_t accepted_tokens = 0;
};

/// One line of text and its KV cache, which grows with use. For one thread at a time.
class Sequence {
 public:
  explicit Sequence(Model model, const SequenceOptions& options = {});
  /// Its cache is part of the engine's, and its replies run together with the engine's others.
  explicit Sequence(const Engine& engine);
  Sequence(Sequence&&) noexcept;
  Sequence& operator=(Sequence&&) noexcept;
  ~Sequence();

  const Model& model() const;
  std::int64_t context() const;

  /// Continues `prompt`, which is the whole text so far. Only what differs from the last call's
  /// prompt and reply is computed.
  Generation generate(std::span<const Token> prompt, const GenerateOptions& options = {});

 private:
  friend struct llm::Access;
  std::unique_ptr<Engine> engine_;
  std::shared_ptr<const void> claim_;
};

}  // namespace flashmoon

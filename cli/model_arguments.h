// The options that the commands on models share.
#pragma once

#include "commands.h"
#include "flashmoon/chat.h"

namespace flashmoon::cli {

void add_model_option(CLI::App& command, std::string& model);

/// A folder, or else a Hugging Face id, which is downloaded with a progress bar.
ModelFiles open_model(const std::string& model);

struct CheckedModel {
  Model model;
  /// Where it runs, for people.
  std::string device;
  /// On a GPU, the result of the MATCH gate.
  std::optional<Agreement> gate;

  /// Says where it runs, and how it did at the gate.
  void announce(std::string_view name) const;
};

struct ModelArguments {
  std::string model;
  std::string device;
  int threads = 0;
  std::optional<DType> weights;

  void add_to(CLI::App& command);
  ModelOptions options() const;
  /// On a GPU it must pass the MATCH gate. With `auto`, a GPU that fails gives way to the CPU.
  CheckedModel load_checked() const;
};

/// --kv and --precision.
void add_arithmetic_options(CLI::App& command, SequenceOptions& sequence);

struct SamplingArguments {
  std::optional<double> temperature;
  std::optional<int> top_k;
  std::optional<double> top_p;
  std::optional<double> repetition_penalty;
  std::optional<std::uint64_t> seed;

  void add_to(CLI::App& command, const char* group);
  /// Throws for a value out of range. Without a seed, each call draws a new one.
  Sampling over(Sampling defaults) const;
};

/// What `generate` and `chat` share.
struct ReplyArguments {
  ModelArguments model;
  SequenceOptions sequence;
  SamplingArguments sampling;
  std::optional<std::int64_t> max_tokens;
  std::vector<std::string> stop;
  std::optional<std::string> system;
  std::optional<bool> thinking;

  void add_to(CLI::App& command);
  Chat start_chat(const Model& loaded) const;
  GenerateOptions options(const Model& loaded) const;
};

}  // namespace flashmoon::cli

// The options that the commands on models share.
#pragma once

#include "commands.h"
#include "llm/checked_model.h"
#include "llm/sampling_choices.h"

namespace flashmoon::cli {

void add_model_option(CLI::App& command, std::string& model);

/// A folder or a file, or else what `hub_files` takes, which is downloaded with a progress bar.
ModelFiles open_model(const std::string& model);

struct ModelArguments {
  std::string model;
  std::string device;
  int threads = 0;
  std::optional<DType> weights;

  void add_to(CLI::App& command);
  ModelOptions options() const;
  /// On a GPU it must pass the MATCH gate. With `auto`, a GPU that fails gives way to the CPU.
  llm::CheckedModel load_checked() const;
  /// Says where it runs, and how it did at the gate.
  void announce(const llm::CheckedModel& loaded) const;
};

/// --kv and --precision.
void add_arithmetic_options(CLI::App& command, SequenceOptions& sequence);

void add_sampling_options(CLI::App& command, llm::SamplingChoices& sampling, const char* group);

/// Throws for a value out of range. Without a seed, each call draws a new one.
Sampling sampling_for(const llm::SamplingChoices& choices, Sampling defaults = {});

/// What `generate` and `chat` share.
struct ReplyArguments {
  ModelArguments model;
  SequenceOptions sequence;
  llm::SamplingChoices sampling;
  std::map<Token, float> logit_bias;
  std::optional<std::int64_t> max_tokens;
  std::vector<std::string> stop;
  std::optional<std::string> system;
  std::optional<bool> thinking;

  void add_to(CLI::App& command);
  Chat start_chat(const Model& loaded) const;
  GenerateOptions options(const Model& loaded) const;
};

}  // namespace flashmoon::cli

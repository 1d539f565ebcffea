// All that can be known of a model without its weights. Loading, measuring and downloading a model
// start here, so they read the same files and refuse the same faults.
#pragma once

#include "llm/stored_model.h"

namespace flashmoon::llm {

struct OutlineRequest {
  Warn warn = ignore_warning;
  /// Sees the model as soon as its config is read, and may throw.
  std::function<Async<>(const StoredModel&)> check_config{};
  /// Otherwise the tokenizer must exist, but its vocabulary, which is large, is left unread.
  bool reads_tokenizer = true;
};

struct Outline {
  Config config;
  GenerationDefaults defaults;
  TokenizerFiles texts;
  std::optional<Tokenizer> tokenizer;
  Checkpoint checkpoint;
  /// Those that loading reads whole: the config, the tokenizer, the template and the like.
  std::vector<std::shared_ptr<const Source>> small_files;
};

/// It reads the small files first, so most faults are found before the weights download.
Async<Outline> read_outline(const Sources& files, const OutlineRequest& request);

}  // namespace flashmoon::llm

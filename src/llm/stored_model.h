// A model's files, in transformers' format or in GGUF. Opening them reads only the config, and each
// further part is read when it is asked for, so that most faults are found before weights download.
#pragma once

#include "llm/checkpoint.h"
#include "llm/generation_defaults.h"
#include "llm/tokenizer_files.h"

namespace flashmoon::llm {

class StoredModel {
 public:
  static Async<std::shared_ptr<StoredModel>> open(const Sources& files,
                                                  const Warn& warn = ignore_warning);
  virtual ~StoredModel() = default;

  /// `tensors` may amend it.
  const Config& config() const { return config_; }

  /// The tensors' sizes as far as they are known with no more reading. They have no files.
  virtual Checkpoint expected_tensors() const = 0;
  virtual Async<GenerationDefaults> generation_defaults() const = 0;
  virtual Async<TokenizerFiles> texts() const = 0;
  virtual Async<Checkpoint> tensors() = 0;

 protected:
  Config config_;
};

}  // namespace flashmoon::llm

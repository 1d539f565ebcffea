// Times what the engine adds to a model: batches, prompts of any length, prefixes and drafts.
#pragma once

#include "bench/model.h"

namespace flashmoon::bench {

struct EngineSettings {
  /// Of these, the lengths count for the batches alone.
  ModelSettings model{.target = {}, .prefill_tokens = 128};
  /// How many sequences decode together.
  std::vector<int> batches{1, 8, 32};
  /// Some of "batches", "lengths", "prefix" and "drafts".
  std::vector<std::string> parts{"batches", "lengths", "prefix", "drafts"};
};

/// Told each figure's name, which ends with its unit.
using OnFigure = std::function<void(const std::string& name, double value)>;

void measure_engine(const llm::Sources& files, const EngineSettings& settings,
                    const OnFigure& report);

}  // namespace flashmoon::bench

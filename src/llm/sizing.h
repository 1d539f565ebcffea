// Turns a user's options into the sizes that suit a network and its device.
#pragma once

#include "flashmoon/engine.h"
#include "llm/batch.h"
#include "llm/network.h"

namespace flashmoon::llm {

inline constexpr int64_t kMinDefaultContext = 2048;

struct Sizing {
  DType kv = DType::f16;
  /// `exact` or `fast`.
  Precision precision = Precision::exact;
  /// The most tokens in one sequence, the pages for them all, and how many may run at once.
  int64_t context = 0;
  int64_t pages = 0;
  int64_t slots = 0;
  /// The most rows in a step that reads. More reuse the weights more; fewer can be cancelled
  /// sooner, and hold up other requests' tokens less.
  int64_t read_rows = 0;
  int64_t read_rows_beside_writers = 0;
  /// The most rows in a step that writes, and the most of those that are drafts.
  int64_t write_rows = 0;
  int64_t draft_rows = kMaxChoices;

  /// As in the config.
  std::optional<int64_t> window_left{};
  bool is_recurrent = false;
  std::optional<int64_t> short_text{};
  /// The most annexes, which is enough for all the slots, and the most to keep for later texts.
  int64_t annexes = 0;
  int64_t kept_annexes = 0;
};

/// Throws if the model or the device cannot hold what `options` ask for.
Sizing size_for(const Network& network, const EngineOptions& options);

/// For one sequence, which has the pool to itself.
EngineOptions alone(const SequenceOptions& options);

/// For one text of this many tokens, whatever the context that the model was made for.
Sizing size_for_check(const Network& network, SequenceOptions options, int64_t tokens);

}  // namespace flashmoon::llm

// Many replies at once from one model.
#pragma once

#include "flashmoon/model.h"

namespace flashmoon {

struct EngineOptions {
  /// These four are as in SequenceOptions. `context` bounds each request.
  DType kv = DType::f16;
  std::int64_t context = 0;
  Precision precision = Precision::automatic;
  Speculation speculate = Speculation::automatic;
  /// The tokens that all requests' caches hold together, at least `context`. The memory is taken as
  /// it is used. 0 suits the memory at hand.
  std::int64_t cache_tokens = 0;
  /// The most requests to run together, up to 64. Others wait their turn.
  int max_sequences = 32;
};

struct Request {
  std::vector<Token> prompt;
  GenerateOptions options{};
};

struct EngineStatistics {
  std::int64_t running = 0;
  std::int64_t waiting = 0;
  /// The cache, in tokens of whole pages: all of it, what running requests use, and what is kept in
  /// case a prompt starts the same way.
  std::int64_t cache_tokens = 0;
  std::int64_t used_tokens = 0;
  std::int64_t kept_tokens = 0;
  /// How often a request has had to give its pages up for an older one, and wait.
  std::int64_t preemptions = 0;
};

/// Runs the requests of any number of threads together, on one cache. Requests with a common prefix
/// share its pages. Copies are the same engine.
///
/// It has no thread of its own: those that wait for a reply take turns to run its steps. A
/// request's callbacks run on the thread that asked, and a slow one holds up no other thread's
/// request.
class Engine {
 public:
  explicit Engine(Model model, const EngineOptions& options = {});

  const Model& model() const { return model_; }
  std::int64_t context() const;
  EngineStatistics statistics() const;

  /// Continues `prompt`. One that the context cannot hold is refused at once.
  Generation generate(std::span<const Token> prompt, const GenerateOptions& options = {}) const;

  /// The same for several at once. If one throws, the others are cancelled.
  std::vector<Generation> generate_all(std::span<const Request> requests) const;

 private:
  friend struct llm::Access;
  Model model_;
  std::shared_ptr<llm::Runner> runner_;
};

}  // namespace flashmoon

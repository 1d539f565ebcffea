// Random requests for a pool that cannot hold them all, and the reply that each gets alone.
#pragma once

#include "flashmoon/engine.h"
#include "networks.h"

namespace flashmoon::test {

struct CrowdSize {
  int visitors = 40;
  int longest_reply = 70;
};

struct Outcome {
  /// For want of memory or of the device. What those requests did get must be right too.
  int64_t failures = 0;
  int64_t preemptions = 0;
  int64_t reused_tokens = 0;
  int64_t accepted_tokens = 0;
};

class Crowd {
 public:
  /// `model` gives the expected replies, without drafts.
  Crowd(const Model& model, int seed, CrowdSize size = {});

  /// Each visitor arrives, and some leave, at a step of its own.
  Outcome visit_in_steps(const llm::Network& network) const;
  /// Returns the failures.
  int64_t visit_from_threads(const Model& model, int threads) const;

 private:
  struct Visitor {
    Request request;
    int64_t arrival = 0;
    /// It is cancelled after this many steps, or questions whether to stop.
    int64_t patience = INT64_MAX;
    /// The public calls have no constraints, so such a visitor comes only in steps.
    bool is_constrained = false;
    Generation alone{};

    void expect(std::span<const Token> ids, std::span<const float> logprobs, bool is_whole) const;
  };

  llm::Job job_of(const Visitor& visitor) const;
  Generation reply_alone(const Model& model, const Visitor& visitor) const;

  EngineOptions options_;
  std::vector<Token> end_tokens_;
  std::vector<Visitor> visitors_;
};

}  // namespace flashmoon::test

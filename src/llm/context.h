// Runs a network over one growing list of tokens: chunked prefill, then decode steps.
//
// On a GPU the steps are queued ahead of their readback, so it never waits for the host. A step
// depends only on the seed, its position and the tokens before it. So steps that ran past a stop
// are undone by forgetting them, and no result depends on how far ahead the queue ran.
#pragma once

#include <deque>

#include "llm/cache.h"
#include "llm/programs.h"

namespace flashmoon::llm {

class Context {
 public:
  struct Request {
    Sampling sampling{};
    bool logprobs = false;
    /// At least 1, and at most what the context has room for.
    int64_t max_tokens = 1;
    std::function<bool()> cancelled{};
    /// Told the tokens read so far, and the prompt's length, before each chunk.
    std::function<void(int64_t read, int64_t total)> on_chunk{};
  };

  struct Choice {
    Token token = 0;
    float logprob = 0;
  };

  /// The network must outlive it. The `suppressed` tokens are never chosen.
  Context(const Network& network, const SequenceOptions& options,
          std::span<const Token> suppressed = {});

  int64_t limit() const { return limit_; }
  int64_t cache_bytes() const { return capacity_ * network_.config.cache_bytes_per_token(kv_); }

  /// The leading tokens of `prompt` that need not be computed again.
  int64_t reusable(std::span<const Token> prompt) const;

  /// Computes the prompt and starts on the first token. False if it was cancelled.
  Async<bool> start(std::span<const Token> prompt, Request request);

  /// The next token; call it at most `max_tokens` times after a `start`.
  Async<Choice> next();

 private:
  struct Pending {
    PendingRead token;
    PendingRead logprob;
  };

  /// `start` and `next`, less the search for why logits are not finite.
  Async<bool> read_prompt(std::span<const Token> prompt, Request request);
  Async<Choice> choose_token();

  std::size_t queue_depth() const;
  Async<> reserve(int64_t positions);
  Programs& programs();
  const Program& sampler();
  void set_length(int64_t length);
  /// Queues the tokens that follow the cached ones, and after a prompt's last the choice of the
  /// next.
  void queue_chunk(std::span<const Token> tokens, bool is_last);
  /// Queues a program that gives the logits after `length` tokens, and the choice from them.
  void queue_choice(const Program& to_logits, int64_t length);

  const Network& network_;
  const Backend& backend_;
  DType kv_;
  Precision precision_;
  int64_t limit_;
  int64_t capacity_ = 0;
  Cache cache_;
  Operand logits_;  ///< [1,V]
  Operand logprob_;
  std::optional<Operand> allowed_;  ///< boolean [V]
  /// Each is made when it is first needed.
  std::optional<Programs> programs_;
  std::optional<Program> sampler_;

  /// The tokens whose keys and values are in the cache.
  std::vector<Token> cached_;
  /// The last token handed out, which joins them when the next one is.
  std::optional<Token> latest_;
  Request request_;
  std::deque<Pending> pending_;
  /// The length after the last step queued, and after the last that the request allows.
  int64_t queued_length_ = 0;
  int64_t final_length_ = 0;
  /// All the decode steps so far, and the time spent in `next` for them.
  int64_t decoded_ = 0;
  double decode_seconds_ = 0;
};

}  // namespace flashmoon::llm

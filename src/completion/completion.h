// Answers requests in the shape of OpenAI's API, for every host: JSON in, JSON out.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "completion/bad_request.h"
#include "core/async.h"
#include "flashmoon/engine.h"

namespace flashmoon::completion {

enum class Endpoint : std::uint8_t {
  chat,  ///< /v1/chat/completions
  text,  ///< /v1/completions
};

struct Usage {
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;
  std::int64_t completion_tokens = 0;
  std::int64_t reasoning_tokens = 0;
};

/// A request's first choice in the engine's terms. These are views of its Completion.
struct FirstChoice {
  std::span<const Token> prompt;
  /// How much of that has been read.
  std::int64_t read_tokens = 0;
  const Generation& generation;
};

/// A request under way, for one thread at a time. Dropping it cancels it, and frees its pages.
class Completion {
 public:
  Completion(Completion&&) noexcept;
  Completion& operator=(Completion&&) noexcept;
  ~Completion();

  /// The request's `stream`.
  bool is_streamed() const;
  bool has_ended() const;
  /// Its choices, each of which is a sequence of the engine's.
  std::int64_t choices() const;
  /// So far.
  Usage usage() const;
  FirstChoice first_choice() const;

  /// Runs or waits for at most one step of the engine, so that the host soon has its turn again.
  /// Returns the new chunks, if it is streamed. Throws what makes the request fail.
  Async<std::vector<std::string>> advance();

  /// The whole response, once it has ended; a streamed one has it too.
  std::string response() const;

 private:
  friend class Completer;
  class State;
  explicit Completion(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

/// Keeps nothing that a request needs. Cheap to copy, and for any thread.
class Completer {
 public:
  /// Responses name the model `model_name`. `defaults` is a JSON object of the fields to use where
  /// a request has none.
  Completer(Engine engine, std::string model_name, std::string_view defaults = "{}");

  const Engine& engine() const;

  /// Checks the request and queues it. All that is wrong with it is a BadRequest from here.
  Async<Completion> start(Endpoint endpoint, std::string_view request) const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace flashmoon::completion

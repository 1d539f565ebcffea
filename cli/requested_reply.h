// Runs a request for `generate`, and shows its reply.
#pragma once

#include "completion/json.h"
#include "flashmoon/engine.h"

namespace flashmoon::cli {

/// What `generate` has done, in either of its ways.
struct Exchange {
  std::vector<Token> prompt;
  Generation result;
  std::uint64_t seed = 0;
  /// Of a request: the reply in OpenAI's shape.
  completion::Json message{};
  /// A program waits for JSON or for a call, and this is only the start of one.
  bool is_incomplete = false;
};

/// If `is_shown`, the reply goes to stdout as a plain prompt's does, and then each call as a line
/// of JSON. Where the reply is to be JSON, thoughts go to stderr. Ctrl-C cancels it.
Exchange answer_request(const Engine& engine, const completion::Json& request, bool is_shown);

}  // namespace flashmoon::cli

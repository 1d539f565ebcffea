// The request in OpenAI's shape that `generate --messages` and `--schema` stand for.
#pragma once

#include "completion/json.h"
#include "model_arguments.h"

namespace flashmoon::cli {

struct RequestFiles {
  std::optional<std::filesystem::path> messages;
  std::optional<std::filesystem::path> schema;
};

/// Options override a file's fields, and `prompt` is one more message of the user's. It has a seed,
/// and is streamed. What can be refused without a model is refused here.
completion::Json given_request(const RequestFiles& files, const std::optional<std::string>& prompt,
                               const ReplyArguments& arguments);

}  // namespace flashmoon::cli

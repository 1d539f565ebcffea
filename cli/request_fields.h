// The options of a reply, as the fields of a request in OpenAI's shape.
#pragma once

#include "completion/json.h"
#include "model_arguments.h"

namespace flashmoon::cli {

/// An object of those that were given: sampling, --logit-bias, --max-tokens, --stop and --think.
completion::Json request_fields(const ReplyArguments& arguments);

}  // namespace flashmoon::cli

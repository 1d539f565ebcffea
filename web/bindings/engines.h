// The engines that a model's chats, sequences and completions share.
#pragma once

#include <memory>

#include "argument.h"
#include "flashmoon/engine.h"

namespace flashmoon::web {

/// For `request.model` and `request.options`. Those who ask alike get the same one, which goes with
/// the last of them.
std::shared_ptr<Engine> engine_for(const Argument& request);

}  // namespace flashmoon::web

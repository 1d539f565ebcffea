// The chat's /save and /load. Each takes the path as it was typed, and returns the note.
#pragma once

#include "completion/console.h"

namespace flashmoon::completion {

/// The conversation goes on as it would if it were loaded again.
std::string save_conversation(std::string_view typed, ConsoleState& state);

std::string load_conversation(std::string_view typed, ConsoleState& state);

}  // namespace flashmoon::completion

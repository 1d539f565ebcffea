// Python's arguments as the runner's. A wrong type is a TypeError that names the argument.
#pragma once

#include "flashmoon/chat_message.h"
#include "flashmoon/engine.h"
#include "interpreter.h"

namespace flashmoon::python {

std::string read_string(std::string_view name, nb::handle value);
std::vector<Token> read_tokens(std::string_view name, nb::handle value);
std::vector<ChatMessage> read_messages(nb::handle value);

/// Those of `load_model`.
struct LoadOptions {
  std::string device;
  std::optional<DType> weights{};
  int threads = 0;
  EngineOptions engine{};
};

LoadOptions read_load_options(const nb::dict& given);

/// Without a seed, each call draws a new one.
GenerateOptions read_generate_options(const nb::dict& given, Sampling defaults);

}  // namespace flashmoon::python

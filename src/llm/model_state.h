// What a public Model holds, and the public calls in the form that every host can wait for.
#pragma once

#include "flashmoon/chat.h"
#include "llm/network.h"
#include "text/template/chat_template.h"

namespace flashmoon::llm {

/// All of a model but its weights.
struct Blueprint {
  Config config;
  GenerationDefaults defaults;
  Tokenizer tokenizer;
  /// Raw generation needs no template, so a missing or bad one is an error only for a Chat.
  std::variant<text::ChatTemplate, Error> chat_template;
  Checkpoint checkpoint;
};

/// The files that `read_blueprint` reads whole, if the model has them.
inline constexpr std::array kBlueprintFiles{"config.json", "generation_config.json",
                                            "tokenizer.json", "tokenizer_config.json",
                                            "chat_template.jinja"};

/// It reads only small files and headers, so a model is refused before its weights download.
Async<Blueprint> read_blueprint(const Sources& files, Quantization quantization,
                                const Backend& backend, std::function<void(std::string_view)> log);

struct ModelState : Blueprint {
  Network network;
  int threads = 0;
};

struct Access {
  static Model make_model(ModelState state);
  static const ModelState& state(const Model& model) { return *model.state_; }

  static Async<Generation> generate(Sequence& sequence, std::span<const Token> prompt,
                                    const GenerateOptions& options);
  static Async<Reply> send(Chat& chat, std::string_view text, const GenerateOptions& options);
};

}  // namespace flashmoon::llm

// What a public Model holds, and the public calls in the form that every host can wait for.
#pragma once

#include "flashmoon/chat.h"
#include "flashmoon/engine.h"
#include "llm/generation_defaults.h"
#include "llm/network.h"
#include "llm/reply_text.h"
#include "text/template/chat_template.h"

namespace flashmoon::llm {

/// All of a model but its weights.
struct Blueprint {
  Config config;
  GenerationDefaults defaults;
  Tokenizer tokenizer;
  /// Raw generation needs no template, so a missing or bad one is an error only for a Chat.
  std::variant<text::ChatTemplate, Error> chat_template;
  /// The tokenizer's `eos_token`. It ends a chat's reply but, as in transformers, no raw text.
  std::optional<Token> end_of_turn;
  Checkpoint checkpoint;
};

/// A model that cannot fit the backend is refused from its config.
Async<Blueprint> read_blueprint(const Sources& files, Quantization quantization,
                                const Backend& backend,
                                const std::function<void(std::string_view)>& on_warning);

struct ModelState : Blueprint {
  Network network;
  int threads = 0;
};

struct Access {
  static Model make_model(ModelState state);
  static const ModelState& state(const Model& model) { return *model.state_; }
  static const std::shared_ptr<Runner>& runner(const Engine& engine) { return engine.runner_; }

  /// `claim` is a Claim of kv_store.h.
  static Async<Generation> generate(const Engine& engine, std::span<const Token> prompt,
                                    const GenerateOptions& options,
                                    std::shared_ptr<const void> claim,
                                    ReplyKind kind = ReplyKind::continuation);
  static Async<Generation> generate(Sequence& sequence, std::span<const Token> prompt,
                                    const GenerateOptions& options,
                                    ReplyKind kind = ReplyKind::continuation);
  static Async<Reply> send(Chat& chat, std::string_view text, const GenerateOptions& options);
};

}  // namespace flashmoon::llm

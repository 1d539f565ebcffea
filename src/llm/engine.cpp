// Engine and Sequence: the public faces of a Runner.
#include "flashmoon/engine.h"

#include "llm/reply.h"

namespace flashmoon {

using llm::Access;

std::string to_string(FinishReason reason) {
  constexpr std::array kNames{"stop", "length", "context", "cancelled"};
  return kNames[static_cast<int>(reason)];
}

Engine::Engine(Model model, const EngineOptions& options) : model_(std::move(model)) {
  const llm::ModelState& state = Access::state(model_);
  runner_ = std::make_shared<llm::Runner>(state.network, options, state.defaults.suppressed);
}

std::int64_t Engine::context() const { return runner_->sizing().context; }
EngineStatistics Engine::statistics() const { return runner_->statistics(); }

Generation Engine::generate(std::span<const Token> prompt, const GenerateOptions& options) const {
  return Access::generate(*this, prompt, options, runner_).get();
}

std::vector<Generation> Engine::generate_all(std::span<const Request> requests) const {
  std::list<llm::PendingReply> replies;
  for (const auto& [prompt, options] : requests) {
    llm::Job job = llm::job_for(Access::state(model_), prompt, options);
    job.claim = runner_;
    replies.emplace_back(*runner_, std::move(job), model_.tokenizer(), options);
  }
  return llm::complete(*runner_, replies).get();
}

Async<Generation> Access::generate(const Engine& engine, std::span<const Token> prompt,
                                   const GenerateOptions& options, Claim claim, ReplyKind kind) {
  Job job = job_for(state(engine.model_), prompt, options, kind);
  job.claim = std::move(claim);
  std::list<PendingReply> replies;
  replies.emplace_back(*engine.runner_, std::move(job), engine.model_.tokenizer(), options, kind);
  std::vector<Generation> results = co_await complete(*engine.runner_, replies);
  co_return std::move(results.front());
}

Sequence::Sequence(Model model, const SequenceOptions& options)
    : Sequence(Engine(std::move(model), llm::alone(options))) {}

Sequence::Sequence(const Engine& engine) : engine_(std::make_unique<Engine>(engine)) {}

Sequence::Sequence(Sequence&&) noexcept = default;
Sequence& Sequence::operator=(Sequence&&) noexcept = default;
Sequence::~Sequence() = default;

const Model& Sequence::model() const { return engine_->model(); }
std::int64_t Sequence::context() const { return engine_->context(); }

Generation Sequence::generate(std::span<const Token> prompt, const GenerateOptions& options) {
  return Access::generate(*this, prompt, options).get();
}

Async<Generation> Access::generate(Sequence& sequence, std::span<const Token> prompt,
                                   const GenerateOptions& options, ReplyKind kind) {
  // Giving up the last text's claim lets this one overwrite it.
  sequence.claim_ = new_claim();
  return generate(*sequence.engine_, prompt, options, sequence.claim_, kind);
}

}  // namespace flashmoon

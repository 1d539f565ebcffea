#include "llm/checked_model.h"
#include "llm/checks.h"
#include "llm/loading.h"
#include "llm/outline.h"

namespace flashmoon {
namespace llm {

Async<Blueprint> read_blueprint(const Sources& files, Quantization quantization,
                                const Backend& backend,
                                const std::function<void(std::string_view)>& on_warning) {
  const auto check_size = [&](const StoredModel& stored) -> Async<> {
    const Checkpoint expected = stored.expected_tensors();
    co_await check_that_it_may_fit(stored.config(), expected, quantization, backend);
  };
  const OutlineRequest request{on_warning ? on_warning : Warn(ignore_warning), check_size};
  Outline model = co_await read_outline(files, request);
  co_return Blueprint{std::move(model.config),
                      std::move(model.defaults),
                      *model.tokenizer,
                      model.texts.chat_template(),
                      model.texts.end_token(*model.tokenizer),
                      std::move(model.checkpoint)};
}

Model Access::make_model(ModelState state) {
  Model model;
  model.state_ = std::make_shared<ModelState>(std::move(state));
  return model;
}

}  // namespace llm

namespace {

class PlainHost final : public llm::LoadHost {
 public:
  explicit PlainHost(const ModelOptions& options) : options_(options) {}

  int threads(const std::optional<gpu::Device>& /*device*/) const override {
    return options_.threads;
  }
  void warn(std::string_view warning) override {
    if (options_.on_warning) options_.on_warning(warning);
  }

 private:
  const ModelOptions& options_;
};

}  // namespace

Model::Model(const ModelFiles& files, const ModelOptions& options) {
  PlainHost host(options);
  *this = llm::load_model(llm::sources_of(files), options.weights, options.device, host).get();
}

const Tokenizer& Model::tokenizer() const { return state_->tokenizer; }
const Sampling& Model::default_sampling() const { return state_->defaults.sampling; }
std::int64_t Model::max_context() const { return state_->config.max_context; }

Agreement Model::check_against_cpu() const {
  return llm::check_against_cpu(state_->network, state_->checkpoint, state_->threads).get();
}

Agreement Model::check_against_reference() const {
  return llm::check_against_reference(state_->network, state_->checkpoint).get();
}

}  // namespace flashmoon

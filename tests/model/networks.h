// The tiny checkpoints on each backend, and running them at the level of tokens.
#pragma once

#include "golden.h"
#include "llm/loading.h"
#include "llm/model_state.h"
#include "llm/runner.h"

namespace flashmoon::test {

inline std::optional<gpu::Device> device_named(const std::string& name) {
  if (!name.starts_with("gpu")) return std::nullopt;
  // Bindings this small cut the embedding and the longer caches, as real limits do for real models.
  static const auto* const devices = new std::array{
      gpu::Device::open(), gpu::Device::open({.limits = gpu::Limits{.binding_bytes = 100'000}})};
  return (*devices)[name == "gpu" ? 0 : 1];
}

inline llm::Network network_of(const ModelFiles& files, const std::string& backend) {
  const std::optional<gpu::Device> device = device_named(backend);
  const auto on = device             ? llm::gpu_backend(*device)
                  : backend == "cpu" ? llm::cpu_backend(0)
                                     : llm::reference_backend();
  const llm::Blueprint blueprint = llm::read_blueprint(llm::sources_of(files), {}, *on, {}).get();
  return llm::load_network(blueprint.config, blueprint.checkpoint, {}, on).get();
}

class OnBackend : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (on_gpu()) {
      REQUIRE_GPU();
    }
  }

  static bool on_gpu() { return GetParam().starts_with("gpu"); }
  static Model model() { return Model(folder_files(golden("qwen3")), {device_named(GetParam())}); }
};

inline std::vector<llm::Chosen> run_alone(llm::Runner& runner, const llm::Job& job) {
  llm::Runner::Ticket ticket = runner.submit(job);
  for (std::vector<llm::Chosen> reply;; runner.advance(runner.turn()).get()) {
    const llm::Progress progress = ticket.look();
    if (progress.failure) std::rethrow_exception(progress.failure);
    reply.insert(reply.end(), progress.tokens.begin(), progress.tokens.end());
    if (progress.finish) return reply;
  }
}

inline std::vector<Token> ids_of(std::span<const llm::Chosen> reply) {
  std::vector<Token> ids(reply.size());
  std::ranges::transform(reply, ids.begin(), &llm::Chosen::token);
  return ids;
}

inline std::vector<float> logprobs_of(std::span<const llm::Chosen> reply) {
  std::vector<float> logprobs(reply.size());
  std::ranges::transform(reply, logprobs.begin(), &llm::Chosen::logprob);
  return logprobs;
}

}  // namespace flashmoon::test

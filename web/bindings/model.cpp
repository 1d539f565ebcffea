// The exports behind web/src/model/load.ts.
#include "bench/measure.h"
#include "exports.h"
#include "files.h"
#include "llm/checks.h"
#include "llm/loading.h"
#include "llm/model_state.h"
#include "llm/tokenizer_files.h"
#include "threads.h"
#include "weights.h"

namespace flashmoon::web {
namespace {

using js::Value;

Value to_js(const Sampling& sampling) {
  return Value::object({{"temperature", sampling.temperature},
                        {"topK", sampling.top_k},
                        {"topP", sampling.top_p},
                        {"repetitionPenalty", sampling.repetition_penalty}});
}

Value to_js(const Agreement& agreement) {
  return Value::object(
      {{"error", agreement.error}, {"tolerance", agreement.tolerance}, {"op", agreement.op}});
}

}  // namespace

FLASHMOON_EXPORT(describe_device) {
  co_return bench::describe(device_of(request["device"]), threads_of(request["threads"]));
}

/// The byte ranges that loading would read, the weights' size, and whether there is a usable chat
/// template. The tokenizer must exist, but is not read.
FLASHMOON_EXPORT(list_ranges) {
  const llm::Quantization weights = quantization_of(request["weights"]);
  const llm::Sources files = sources_of(request["files"].value);
  const Value texts = Value::array();
  const llm::Sources text_files = [&](std::string_view name,
                                      bool required) -> Async<std::shared_ptr<const llm::Source>> {
    std::shared_ptr<const llm::Source> file = co_await files(name, required);
    if (file) texts.call("push", range_of(*file, 0, file->size()));
    co_return file;
  };
  llm::Config config = llm::parse_config(co_await llm::read_config_json(text_files));
  co_await text_files("generation_config.json", false);
  const llm::TokenizerFiles tokenizer = co_await llm::TokenizerFiles::open(text_files);
  const bool can_chat = std::holds_alternative<text::ChatTemplate>(tokenizer.chat_template());
  const llm::Checkpoint checkpoint = co_await llm::open_checkpoint(files, config);
  const auto [network, transfers] = llm::plan_network(config, checkpoint, weights);
  co_return Value::object({{"weights", ranges_of(transfers)},
                           {"texts", texts},
                           {"weightBytes", network.weight_bytes},
                           {"canChat", can_chat}});
}

FLASHMOON_EXPORT(load_model) {
  const Value host = request["host"].value;
  const std::optional<gpu::Device> device = device_of(request["device"]);
  const llm::Quantization weights = quantization_of(request["weights"]);
  // The MATCH gate is too short to be worth workers.
  const int threads = device && !weights ? 1 : threads_of(request["threads"]);
  const auto backend = device ? llm::gpu_backend(*device, threads) : llm::cpu_backend(threads);
  const llm::Sources files = sources_of(request["files"].value);
  llm::Blueprint blueprint = co_await llm::read_blueprint(
      files, weights, *backend, [&](std::string_view line) { host.call("warn", line); });

  // A model that does not fit is refused before it is downloaded.
  auto [network, transfers] =
      co_await llm::reserve_network(blueprint.config, blueprint.checkpoint, weights, backend);
  co_await host.call(
      "download",
      ranges_of(llm::plan_network(blueprint.config, blueprint.checkpoint, weights).transfers));
  co_await start_threads(threads);
  co_await backend->fill(transfers, [&](int64_t bytes) { host.call("loaded", bytes); });

  Value agreement;
  if (device) {
    host.call("checking");
    const Agreement gate = co_await llm::check_against_cpu(network, blueprint.checkpoint, threads);
    agreement = to_js(gate);
    if (!gate.matches()) throw js::Thrown(host.call("mismatchError", agreement));
  }
  const auto model = std::make_shared<Model>(
      llm::Access::make_model({std::move(blueprint), std::move(network), threads}));
  co_return Value::object({{"model", keep(model)},
                           {"tokenizer", keep(std::make_shared<Tokenizer>(model->tokenizer()))},
                           {"agreement", agreement},
                           {"defaultSampling", to_js(model->default_sampling())},
                           {"maxContext", model->max_context()}});
}

}  // namespace flashmoon::web

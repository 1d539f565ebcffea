// The exports behind web/src/model/load.ts.
#include "bench/measure.h"
#include "exports.h"
#include "files.h"
#include "llm/checked_model.h"
#include "llm/outline.h"
#include "threads.h"
#include "weights.h"

namespace flashmoon::web {
namespace {

using js::Value;

Value to_js(const Sampling& sampling) {
  return Value::object({{"temperature", sampling.temperature},
                        {"topK", sampling.top_k},
                        {"topP", sampling.top_p},
                        {"minP", sampling.min_p},
                        {"repetitionPenalty", sampling.repetition_penalty}});
}

Value to_js(const Agreement& agreement) {
  return Value::object(
      {{"error", agreement.error}, {"tolerance", agreement.tolerance}, {"op", agreement.op}});
}

/// Passes loading's questions and news to `hostFor` of load.ts.
class JsHost final : public llm::LoadHost {
 public:
  explicit JsHost(const Argument& request) : request_(request), host_(request["host"].value) {}

  Async<std::optional<gpu::Device>> open_device() override {
    const Value opening = host_.call("openDevice");
    co_return device_of({co_await opening, "device"});
  }

  /// The MATCH gate is too short to be worth workers.
  int threads(const std::optional<gpu::Device>& device) const override {
    return device && !request_["weights"] ? 1 : threads_of(request_["threads"]);
  }

  bool may_be_the_gpus_fault(const Error& error) const override {
    const auto* thrown = dynamic_cast<const js::Thrown*>(&error);
    const std::string code = thrown != nullptr ? js::Thrown::code_of(thrown->value) : "";
    return code == "no-gpu" || code == "gpu" || code == "device-lost";
  }

  void warn(std::string_view warning) override { host_.call("warn", warning); }

  Async<> prepare(std::span<const llm::Transfer> reads, int threads) override {
    co_await host_.call("download", ranges_of(reads));
    co_await start_threads(threads);
  }

  void on_copied(int64_t bytes) override { host_.call("loaded", bytes); }
  void on_checking() override { host_.call("checking"); }

 private:
  const Argument& request_;
  Value host_;
};

Async<llm::CheckedModel> load_checked(const Argument& request) {
  JsHost host(request);
  const llm::Sources files = sources_of(request["files"].value);
  try {
    co_return co_await llm::load_checked(files, quantization_of(request["weights"]),
                                         request["mayFallBack"].as<bool>(), host);
  } catch (const llm::Mismatch& mismatch) {
    throw js::Thrown(js::services().call("makeError", "mismatch", mismatch.what()));
  }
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
  const llm::OutlineRequest briefly{.reads_tokenizer = false};
  const llm::Outline model = co_await llm::read_outline(files, briefly);
  const Value texts = Value::array();
  for (const auto& file : model.small_files) texts.call("push", range_of(*file, 0, file->size()));
  const bool can_chat = std::holds_alternative<text::ChatTemplate>(model.texts.chat_template());
  const auto [network, transfers] = llm::plan_network(model.config, model.checkpoint, weights);
  co_return Value::object({{"weights", ranges_of(transfers)},
                           {"texts", texts},
                           {"weightBytes", network.weight_bytes()},
                           {"canChat", can_chat}});
}

FLASHMOON_EXPORT(load_model) {
  const auto [model, device, gate] = co_await load_checked(request);
  const Value info =
      Value::object({{"kind", device ? "gpu" : "cpu"},
                     {"description", bench::describe(device, threads_of(request["threads"]))}});
  co_return Value::object({{"model", keep(std::make_shared<Model>(model))},
                           {"tokenizer", keep(std::make_shared<Tokenizer>(model.tokenizer()))},
                           {"device", info},
                           {"agreement", gate ? to_js(*gate) : Value()},
                           {"defaultSampling", to_js(model.default_sampling())},
                           {"maxContext", model.max_context()}});
}

}  // namespace flashmoon::web

// The exports behind web/src/bench/worker.ts.
#include "bench/attention.h"
#include "bench/kernels.h"
#include "bench/model.h"
#include "exports.h"
#include "files.h"
#include "tensors.h"
#include "threads.h"
#include "weights.h"

namespace flashmoon::web {
namespace {

using js::Value;

Async<int> start_threads_for(const Argument& request) {
  const int threads = request["device"] && !request["weights"] ? 1 : threads_of(request["threads"]);
  co_await start_threads(threads);
  co_return threads;
}

std::vector<bench::Scenario> scenarios_of(const Argument& request, const bench::Target& target) {
  if (request["shape"]) {
    const auto s = request["shape"].as<std::vector<int>>();
    require(s.size() == 7, "shape has ", s.size(), " numbers, not B, H, HKV, Sq, Skv, D and DV");
    const bool causal = request["causal"].optional<bool>().value_or(false);
    return {{"custom", s[0], s[1], s[2], s[3], s[4], s[5], s[6], causal}};
  }
  const std::optional sweep = request["sweep"].optional<std::string>();
  if (!sweep) return bench::attention_suite(target);
  if (sweep == "length") return bench::attention_sweep(bench::Sweep::length);
  if (sweep == "head") return bench::attention_sweep(bench::Sweep::head);
  if (sweep == "tile") return bench::attention_sweep(bench::Sweep::tile);
  request["sweep"].refuse("'length', 'head' or 'tile'");
}

Value row_of(const bench::Scenario& s, const bench::AttentionResult& result) {
  const std::array shape{s.batch, s.heads, s.kv_heads, s.queries, s.keys, s.depth, s.value_depth};
  return Value::object({{"name", s.name},
                        {"shape", Value::array(shape)},
                        {"causal", s.causal},
                        {"ms", result.flash.milliseconds},
                        {"naiveMs", result.naive ? Value(result.naive->milliseconds) : Value()},
                        {"gflops", result.flops / result.flash.milliseconds * 1e-6},
                        {"error", result.flash.error}});
}

}  // namespace

FLASHMOON_EXPORT(bench_attention) {
  const DType dtype = request["dtype"] ? dtype_named(request["dtype"]) : DType::f32;
  const bench::Settings settings{.target = device_of(request["device"]),
                                 .dtype = dtype,
                                 .threads = co_await start_threads_for(request),
                                 .naive = request["naive"].optional<bool>().value_or(true) &&
                                          dtype == DType::f32 && !request["shape"] &&
                                          request["sweep"].optional<std::string>() != "tile",
                                 .precision = precision_of(request["precision"])};
  for (const bench::Scenario& scenario : scenarios_of(request, settings.target)) {
    const bench::AttentionResult result = co_await bench::measure_attention(scenario, settings);
    request["host"].value.call("row", row_of(scenario, result));
  }
  co_return Value();
}

FLASHMOON_EXPORT(bench_kernels) {
  const int threads = co_await start_threads_for(request);
  const auto backend = bench::backend_for(device_of(request["device"]), threads);
  const std::string only = request["only"].optional<std::string>().value_or("");
  std::vector<bench::KernelCase> kernels = bench::kernel_suite(precision_of(request["precision"]));
  std::erase_if(kernels, [&](const auto& each) { return each.name.find(only) == only.npos; });
  require(!kernels.empty(), "no kernel's name contains '", only, "'");

  for (const bench::KernelCase& kernel : kernels) {
    const double error = co_await bench::kernel_error(kernel, *backend);
    const double ms = co_await bench::kernel_milliseconds(kernel, *backend);
    request["host"].value.call(
        "row",
        Value::object({{"name", kernel.name},
                       {"error", error},
                       {"tolerance", kernel.tolerance_on(*backend)},
                       {"ms", ms},
                       {"gigabytesPerSecond", kernel.bytes / ms * 1e-6},
                       {"gflops", kernel.flops > 0 ? Value(kernel.flops / ms * 1e-6) : Value()}}));
  }
  co_return Value();
}

FLASHMOON_EXPORT(bench_model) {
  bench::ModelSettings settings{device_of(request["device"]), co_await start_threads_for(request)};
  request["randomWeights"].read_into(settings.random_weights);
  settings.weights = quantization_of(request["weights"]);
  settings.sequence.precision = precision_of(request["precision"]);
  request["prefill"].read_into(settings.prefill_tokens);
  request["decode"].read_into(settings.decode_tokens);
  request["repeats"].read_into(settings.repeats);
  if (const std::optional depths = request["depths"].optional<std::vector<int>>()) {
    settings.depths.assign(depths->begin(), depths->end());
  }
  const llm::Sources files = sources_of(request["files"].value);
  const bench::ModelResult result = co_await bench::measure_model(files, settings);

  const Value depths = Value::array();
  for (const bench::DepthResult& at : result.depths) {
    depths.call("push", Value::object({{"depth", at.depth},
                                       {"prefillPerSecond", at.prefill_per_second},
                                       {"decodePerSecond", at.decode_per_second}}));
  }
  co_return Value::object({{"loadSeconds", result.load_seconds},
                           {"gateSeconds", result.gate_seconds},
                           {"weightBytes", result.weight_bytes},
                           {"gpuBytes", result.gpu_bytes},
                           {"heapBytes", result.peak_host_bytes},
                           {"depths", depths}});
}

}  // namespace flashmoon::web

// flashmoon bench model
#include <cstdio>
#include <nlohmann/json.hpp>

#include "bench/model.h"
#include "gpu_limits.h"
#include "model_arguments.h"

namespace flashmoon::cli {
namespace {

struct BenchModelArguments {
  ModelArguments model;
  GpuLimitArguments limits;
  SamplingArguments sampling;
  bench::ModelSettings settings;
  bool json = false;
};

double megabytes(int64_t bytes) { return static_cast<double>(bytes) * 1e-6; }

void print_json(const std::string& device, const bench::ModelResult& result) {
  nlohmann::ordered_json report{{"device", device},
                                {"load_seconds", result.load_seconds},
                                {"gate_seconds", result.gate_seconds},
                                {"weight_bytes", result.weight_bytes},
                                {"cache_bytes", result.cache_bytes},
                                {"gpu_bytes", result.gpu_bytes},
                                {"peak_host_bytes", result.peak_host_bytes}};
  for (const auto& [depth, prefill, decode, bandwidth] : result.depths) {
    report["depths"].push_back({{"depth", depth},
                                {"prefill_tokens_per_second", prefill},
                                {"decode_tokens_per_second", decode},
                                {"decode_gb_per_second", bandwidth}});
  }
  std::puts(report.dump(2).c_str());
}

void print_table(const std::string& device, const bench::ModelResult& result) {
  std::printf(
      "%s\nLoaded in %.2f s, MATCH in %.2f s\nWeights %.0f MB, cache %.0f MB; GPU buffers %.0f MB, "
      "peak host memory %.0f MB\n%8s %18s %17s %12s\n",
      device.c_str(), result.load_seconds, result.gate_seconds, megabytes(result.weight_bytes),
      megabytes(result.cache_bytes), megabytes(result.gpu_bytes), megabytes(result.peak_host_bytes),
      "depth", "prefill tokens/s", "decode tokens/s", "decode GB/s");
  for (const auto& [depth, prefill, decode, bandwidth] : result.depths) {
    std::printf("%8lld %18.1f %17.1f %12.1f\n", static_cast<long long>(depth), prefill, decode,
                bandwidth);
  }
}

void bench_model(const BenchModelArguments& arguments) {
  bench::ModelSettings settings = arguments.settings;
  settings.target = select_device(arguments.model.device, arguments.limits.options());
  settings.threads = arguments.model.threads;
  settings.weights = arguments.model.weights;
  settings.sampling = arguments.sampling.over({});
  const bench::ModelResult result =
      bench::measure_model(llm::sources_of(open_model(arguments.model.model)), settings).get();
  (arguments.json ? print_json : print_table)(bench::describe(settings.target, settings.threads),
                                              result);
}

}  // namespace

void add_bench_model(CLI::App& bench) {
  const auto arguments = std::make_shared<BenchModelArguments>();
  bench::ModelSettings& settings = arguments->settings;
  const auto from = [](int least) { return between(least, 1 << 24); };
  CLI::App& command =
      *bench.add_subcommand("model", "Time a model's loading, prefill and decoding");
  arguments->model.add_to(command);
  arguments->limits.add_to(command);
  add_arithmetic_options(command, settings.sequence);
  command.add_flag("--random-weights", settings.random_weights,
                   "Read only config.json, and use random bf16 weights of its shape");
  command.add_option("--prefill", settings.prefill_tokens, "Tokens in the prompt")
      ->check(from(1))
      ->capture_default_str();
  command.add_option("--decode", settings.decode_tokens, "Tokens to generate")
      ->check(from(1))
      ->capture_default_str();
  command.add_option("--depths", settings.depths, "Tokens already in the cache, such as 0,8192")
      ->delimiter(',')
      ->check(from(0));
  command.add_option("--repeats", settings.repeats, "Timed runs, of which the median counts")
      ->check(from(1))
      ->capture_default_str();
  arguments->sampling.add_to(command, "Sampling (the default is greedy)");
  command.add_flag("--json", arguments->json, "Print a JSON object");
  command.callback([arguments] { bench_model(*arguments); });
}

}  // namespace flashmoon::cli

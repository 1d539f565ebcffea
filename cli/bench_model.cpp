// flashmoon bench model, and bench engine
#include <cstdio>
#include <nlohmann/json.hpp>

#include "bench/engine.h"
#include "gpu_limits.h"
#include "model_arguments.h"

namespace flashmoon::cli {
namespace {

/// What both commands take.
struct BenchArguments {
  ModelArguments model;
  GpuLimitArguments limits;
  llm::SamplingChoices sampling;
  bool json = false;

  void add_to(CLI::App& command, bench::ModelSettings& settings) {
    model.add_to(command);
    limits.add_to(command);
    add_arithmetic_options(command, settings.sequence);
    command.add_flag("--random-weights", settings.random_weights,
                     "Read only config.json, and use random bf16 weights of its shape");
    const auto add_count = [&](const char* name, auto& count, const char* help) {
      command.add_option(name, count, help)->check(between(1, 1 << 24))->capture_default_str();
    };
    add_count("--prefill", settings.prefill_tokens, "Tokens in the prompt");
    add_count("--decode", settings.decode_tokens, "Tokens to generate");
    add_count("--repeats", settings.repeats, "Timed runs, of which the median counts");
    add_sampling_options(command, sampling, "Sampling (the default is greedy)");
    command.add_flag("--json", json, "Print a JSON object");
  }

  void complete(bench::ModelSettings& settings) const {
    settings.target = select_device(model.device, limits.options());
    settings.threads = model.threads;
    settings.weights = model.weights;
    settings.sampling = sampling_for(sampling);
  }

  llm::Sources files() const { return llm::sources_of(open_model(model.model)); }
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

void bench_model(const BenchArguments& arguments, bench::ModelSettings settings) {
  arguments.complete(settings);
  const bench::ModelResult result = bench::measure_model(arguments.files(), settings).get();
  (arguments.json ? print_json : print_table)(bench::describe(settings.target, settings.threads),
                                              result);
}

void bench_engine(const BenchArguments& arguments, bench::EngineSettings settings) {
  arguments.complete(settings.model);
  const std::string device = bench::describe(settings.model.target, settings.model.threads);
  nlohmann::ordered_json report{{"device", device}};
  if (!arguments.json) std::puts(device.c_str());
  bench::measure_engine(arguments.files(), settings, [&](const std::string& name, double value) {
    report["figures"].push_back({{"name", name}, {"value", value}});
    if (!arguments.json) std::printf("%-62s %10.1f\n", name.c_str(), value);
  });
  if (arguments.json) std::puts(report.dump(2).c_str());
}

}  // namespace

void add_bench_model(CLI::App& bench) {
  const auto arguments = std::make_shared<BenchArguments>();
  const auto settings = std::make_shared<bench::ModelSettings>();
  CLI::App& command =
      *bench.add_subcommand("model", "Time a model's loading, prefill and decoding");
  arguments->add_to(command, *settings);
  command.add_option("--depths", settings->depths, "Tokens already in the cache, such as 0,8192")
      ->delimiter(',')
      ->check(between(0, 1 << 24));
  command.callback([arguments, settings] { bench_model(*arguments, *settings); });
}

void add_bench_engine(CLI::App& bench) {
  const auto arguments = std::make_shared<BenchArguments>();
  const auto settings = std::make_shared<bench::EngineSettings>();
  CLI::App& command =
      *bench.add_subcommand("engine", "Time batches, changing prompts, cached prefixes and drafts");
  arguments->add_to(command, settings->model);
  command
      .add_option("--sequences", settings->batches, "How many decode together (default: 1,8,32)")
      ->delimiter(',')
      ->check(between(1, 64));
  command.add_option("--only", settings->parts, "Some of the trials (default: all)")
      ->delimiter(',')
      ->check(CLI::IsMember(settings->parts));
  command.callback([arguments, settings] { bench_engine(*arguments, *settings); });
}

}  // namespace flashmoon::cli

// flashmoon bench attention, and flashmoon demo
#include <cstdio>
#include <nlohmann/json.hpp>

#include "bench/backward.h"
#include "commands.h"
#include "core/message.h"
#include "gpu_limits.h"
#include "terminal.h"

namespace flashmoon::cli {
namespace {

using bench::AttentionResult;
using bench::Scenario;

struct BenchAttentionArguments {
  std::string device;
  int threads = 0;
  GpuLimitArguments limits;
  DType dtype = DType::f32;
  Precision precision = Precision::automatic;
  std::vector<int64_t> shape;
  bool causal = false;
  std::string sweep;
  bool backward = false;
  bool flash_only = false;
  bool json = false;
};

const std::map<std::string, bench::Sweep>& sweeps() {
  static const std::map<std::string, bench::Sweep> named{
      {"length", bench::Sweep::length}, {"head", bench::Sweep::head}, {"tile", bench::Sweep::tile}};
  return named;
}

double gflops(double flops, const bench::Measurement& measurement) {
  return flops / measurement.milliseconds * 1e-6;
}

std::string shape_text(const Scenario& s) {
  return concat(s.batch, " x ", s.heads, "/", s.kv_heads, " x ", s.queries, "/", s.keys, " x ",
                s.depth, "/", s.value_depth, s.causal ? " causal" : "");
}

nlohmann::ordered_json json_row(const Scenario& s, const bench::Settings& settings,
                                const AttentionResult& result) {
  nlohmann::ordered_json row{
      {"name", s.name},
      {"ms", result.flash.milliseconds},
      {"error", result.flash.error},
      {"gflops", gflops(result.flops, result.flash)},
      {"shape", {s.batch, s.heads, s.kv_heads, s.queries, s.keys, s.depth, s.value_depth}},
      {"causal", s.causal},
      {"dtype", to_string(settings.dtype)},
      {"device", bench::describe(settings.target, settings.threads)}};
  if (result.naive) row["naive_ms"] = result.naive->milliseconds;
  return row;
}

void print_row(const Scenario& scenario, const AttentionResult& result) {
  std::printf("%-16s %-38s %10.4f %9.1f %8.1e", scenario.name.c_str(), shape_text(scenario).c_str(),
              result.flash.milliseconds, gflops(result.flops, result.flash), result.flash.error);
  if (result.naive) {
    std::printf(" %10.3f %7.1fx", result.naive->milliseconds,
                result.naive->milliseconds / result.flash.milliseconds);
  }
  std::puts("");
  flush_output();
}

std::vector<Scenario> scenarios_of(const BenchAttentionArguments& arguments,
                                   const bench::Target& target) {
  if (const auto& s = arguments.shape; !s.empty()) {
    return {{"custom", s[0], s[1], s[2], s[3], s[4], s[5], s[6], arguments.causal}};
  }
  if (!arguments.sweep.empty()) return bench::attention_sweep(sweeps().at(arguments.sweep));
  std::vector<Scenario> suite = bench::attention_suite(target);
  std::erase_if(suite, [&](const Scenario& s) { return arguments.backward && s.queries == 1; });
  return suite;
}

void bench_attention(const BenchAttentionArguments& arguments) {
  const bench::Settings settings{
      .target = select_device(arguments.device, arguments.limits.options()),
      .dtype = arguments.dtype,
      .threads = arguments.threads,
      .naive = !arguments.flash_only && !arguments.backward && arguments.shape.empty() &&
               arguments.sweep != "tile" && arguments.dtype == DType::f32,
      .precision = arguments.precision};
  if (!arguments.json) {
    std::printf("%s, %s\n%-16s %-38s %10s %9s %8s%s\n",
                bench::describe(settings.target, settings.threads).c_str(),
                to_string(arguments.dtype).c_str(), "scenario", "B x H/HKV x Sq/Skv x D/DV",
                "flash ms", "GFLOP/s", "error", settings.naive ? "   naive ms speed-up" : "");
  }
  auto rows = nlohmann::ordered_json::array();
  for (const Scenario& scenario : scenarios_of(arguments, settings.target)) {
    const AttentionResult result = arguments.backward
                                       ? bench::measure_backward(scenario, settings)
                                       : bench::measure_attention(scenario, settings).get();
    rows.push_back(json_row(scenario, settings, result));
    if (!arguments.json) print_row(scenario, result);
  }
  if (arguments.json) std::puts(rows.dump(2).c_str());
}

void demo_on(const bench::Target& target, const Scenario& scenario) {
  std::printf("\n%s\n", bench::describe(target).c_str());
  flush_output();
  const AttentionResult result = bench::measure_attention(scenario, {.target = target}).get();
  const auto print = [&](const char* name, const bench::Measurement& measured) {
    std::printf("  %s %10.3f ms %9.1f GFLOP/s   error against f64 %.1e\n", name,
                measured.milliseconds, gflops(result.flops, measured), measured.error);
  };
  if (result.naive) print("naive", *result.naive);
  print("flash", result.flash);
}

void demo() {
  const Scenario scenario{"demo", 1, 8, 2, 1024, 1024, 64, 64};
  std::puts("Causal attention in f32: 8 query heads on 2 KV heads, 1024 tokens, head size 64");
  demo_on(std::nullopt, scenario);
  const std::vector<gpu::AdapterInfo> adapters = gpu::adapters();
  if (adapters.empty()) std::puts("\nNo GPU was found.");
  for (int index = 0; index < std::ssize(adapters); ++index) {
    const bool software = adapters[index].kind == gpu::AdapterKind::software;
    if (software && index > 0) break;
    demo_on(gpu::Device::open({.adapter = index}), scenario);
    if (software) std::puts("  This GPU is emulated on the CPU: it shows correctness, not speed.");
  }
}

}  // namespace

void add_demo(CLI::App& app) {
  app.add_subcommand("demo", "Compare naive and flash attention on each device")->callback(demo);
}

void add_bench_attention(CLI::App& bench) {
  const auto arguments = std::make_shared<BenchAttentionArguments>();
  CLI::App& command =
      *bench.add_subcommand("attention", "Time a suite of shapes, naive beside flash");
  add_device_option(command, arguments->device);
  add_threads_option(command, arguments->threads);
  arguments->limits.add_to(command);
  add_dtype_option(command, arguments->dtype, "Storage type; naive runs only in f32");
  add_precision_option(command, arguments->precision, "fast for f16 and bf16");
  CLI::Option* shape =
      command.add_option("--shape", arguments->shape, "Time flash alone on B,H,HKV,Sq,Skv,D,DV")
          ->delimiter(',')
          ->expected(7)
          ->check(between(1, 1 << 29));
  command.add_flag("--causal", arguments->causal, "Make that shape causal")->needs(shape);
  command.add_option("--sweep", arguments->sweep, "Vary sequence length, head size or tile size")
      ->check(CLI::IsMember(sweeps()).description(""))
      ->type_name("length|head|tile")
      ->excludes(shape);
  command.add_flag("--backward", arguments->backward,
                   "Time the backward pass; the suite then has no decoding");
  command.add_flag("--flash-only", arguments->flash_only, "Leave out the naive baseline");
  command.add_flag("--json", arguments->json, "Print a JSON list with a row for each shape");
  command.callback([arguments] { bench_attention(*arguments); });
}

}  // namespace flashmoon::cli

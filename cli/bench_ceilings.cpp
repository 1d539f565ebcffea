// flashmoon bench ceilings
#include <cstdio>
#include <nlohmann/json.hpp>

#include "bench/ceilings.h"
#include "commands.h"

namespace flashmoon::cli {
namespace {

struct BenchCeilingsArguments {
  std::string device;
  int threads = 0;
  bool json = false;
};

void bench_ceilings(const BenchCeilingsArguments& arguments) {
  const bench::Target target = select_device(arguments.device);
  const auto [gflops, bandwidth] =
      target ? bench::gpu_ceilings(*target).get() : bench::cpu_ceilings(arguments.threads);
  const std::string device = bench::describe(target, arguments.threads);
  if (arguments.json) {
    const nlohmann::ordered_json report{
        {"device", device}, {"gflops", gflops}, {"gb_per_second", bandwidth}};
    std::puts(report.dump(2).c_str());
  } else {
    std::printf("%s\n%.1f GFLOP/s of f32 multiply-adds\n%.1f GB/s %s\n", device.c_str(), gflops,
                bandwidth, target ? "read and written by a copy" : "read");
  }
}

}  // namespace

void add_bench_ceilings(CLI::App& bench) {
  const auto arguments = std::make_shared<BenchCeilingsArguments>();
  CLI::App& command =
      *bench.add_subcommand("ceilings", "Measure a device's peak arithmetic and bandwidth");
  add_device_option(command, arguments->device);
  add_threads_option(command, arguments->threads);
  command.add_flag("--json", arguments->json, "Print a JSON object");
  command.callback([arguments] { bench_ceilings(*arguments); });
}

}  // namespace flashmoon::cli

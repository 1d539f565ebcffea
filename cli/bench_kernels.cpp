// flashmoon bench kernels
#include <cstdio>
#include <nlohmann/json.hpp>

#include "bench/kernels.h"
#include "commands.h"
#include "core/message.h"
#include "terminal.h"

namespace flashmoon::cli {
namespace {

struct BenchKernelsArguments {
  std::string device;
  int threads = 0;
  Precision precision = Precision::automatic;
  std::string only;
  bool json = false;
};

void bench_kernels(const BenchKernelsArguments& arguments) {
  const bench::Target target = select_device(arguments.device);
  const auto backend = bench::backend_for(target, arguments.threads);
  if (!arguments.json) {
    std::printf("%s\n%-42s %10s %17s %8s\n", bench::describe(target, arguments.threads).c_str(),
                "kernel", "ms", "rate", "error");
  }
  auto rows = nlohmann::ordered_json::array();
  for (const bench::KernelCase& kernel : bench::kernel_suite(arguments.precision)) {
    if (kernel.name.find(arguments.only) == std::string::npos) continue;
    const double error = bench::kernel_error(kernel, *backend).get();
    require(error < kernel.tolerance_on(*backend), kernel.name, " differs from its oracle by ",
            error);
    const double milliseconds = bench::kernel_milliseconds(kernel, *backend).get();
    const bool arithmetic = kernel.flops > 0;
    const double rate = (arithmetic ? kernel.flops : kernel.bytes) / milliseconds * 1e-6;
    rows.push_back({{"name", kernel.name},
                    {"ms", milliseconds},
                    {"error", error},
                    {arithmetic ? "gflops" : "gb_per_second", rate}});
    if (arguments.json) continue;
    std::printf("%-42s %10.4f %9.1f %-7s %8.1e\n", kernel.name.c_str(), milliseconds, rate,
                arithmetic ? "GFLOP/s" : "GB/s", error);
    flush_output();
  }
  require(!rows.empty(), "no kernel's name contains '", arguments.only, "'");
  if (arguments.json) std::puts(rows.dump(2).c_str());
}

}  // namespace

void add_bench_kernels(CLI::App& bench) {
  const auto arguments = std::make_shared<BenchKernelsArguments>();
  CLI::App& command = *bench.add_subcommand("kernels", "Check and time the transformer kernels");
  add_device_option(command, arguments->device);
  add_threads_option(command, arguments->threads);
  add_precision_option(command, arguments->precision, "exact");
  command.add_option("--only", arguments->only, "Run the kernels whose names contain this");
  command.add_flag("--json", arguments->json, "Print a JSON list with a row for each kernel");
  command.callback([arguments] { bench_kernels(*arguments); });
}

}  // namespace flashmoon::cli

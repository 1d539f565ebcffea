// flashmoon bench layouts
#include <cstdio>
#include <nlohmann/json.hpp>

#include "bench/layouts.h"
#include "commands.h"
#include "terminal.h"

namespace flashmoon::cli {
namespace {

struct BenchLayoutsArguments {
  std::string device;
  bench::Settings settings;
  std::string only;
  bool json = false;
};

void bench_layouts(const BenchLayoutsArguments& arguments) {
  bench::Settings settings = arguments.settings;
  settings.target = select_device(arguments.device);
  const std::string device = bench::describe(settings.target, settings.threads);
  std::vector<bench::LayoutCase> suite = bench::layout_suite();
  std::erase_if(suite, [&](const bench::LayoutCase& each) {
    const std::string& group = each.baseline.empty() ? each.scenario.name : each.baseline;
    return group.find(arguments.only) == std::string::npos;
  });
  require(!suite.empty(), "no plain case's name contains '", arguments.only, "'");
  if (!arguments.json) {
    std::printf("%s, %s\n%-22s %10s %9s %8s %14s\n", device.c_str(),
                to_string(settings.dtype).c_str(), "case", "ms", "GFLOP/s", "error",
                "of plain time");
  }
  auto rows = nlohmann::ordered_json::array();
  std::map<std::string, double> times;
  for (const bench::LayoutCase& layout : suite) {
    const std::string& name = layout.scenario.name;
    const auto [flops, flash, naive] = bench::measure_layout(layout, settings).get();
    const double ms = times[name] = flash.milliseconds;
    rows.push_back({{"name", name},
                    {"baseline", layout.baseline},
                    {"ms", ms},
                    {"gflops", flops / ms * 1e-6},
                    {"error", flash.error},
                    {"heads", layout.scenario.heads},
                    {"depth", layout.scenario.depth},
                    {"lengths", layout.lengths},
                    {"device", device}});
    if (arguments.json) continue;
    std::printf("%s%-*s %10.4f %9.1f %8.1e", layout.baseline.empty() ? "" : "  ",
                layout.baseline.empty() ? 22 : 20, name.c_str(), ms, flops / ms * 1e-6,
                flash.error);
    if (!layout.baseline.empty()) std::printf(" %14.2f", ms / times.at(layout.baseline));
    std::puts("");
    flush_output();
  }
  if (arguments.json) std::puts(rows.dump(2).c_str());
}

}  // namespace

void add_bench_layouts(CLI::App& bench) {
  const auto arguments = std::make_shared<BenchLayoutsArguments>();
  bench::Settings& settings = arguments->settings;
  CLI::App& command = *bench.add_subcommand(
      "layouts", "Time packed batches, pages, 8-bit caches and masks beside plain attention");
  add_device_option(command, arguments->device);
  add_threads_option(command, settings.threads);
  add_dtype_option(command, settings.dtype, "Storage type");
  add_precision_option(command, settings.precision, "fast for f16 and bf16");
  command.add_option("--only", arguments->only,
                     "Time the plain cases whose names contain this, and those beside them");
  command.add_flag("--json", arguments->json, "Print a JSON list with a row for each case");
  command.callback([arguments] { bench_layouts(*arguments); });
}

}  // namespace flashmoon::cli

#include "loading.h"

#include "bench/measure.h"
#include "core/stopwatch.h"
#include "hub/any_model.h"
#include "llm/checked_model.h"

namespace flashmoon::python {
namespace {

constexpr double kSecondsBetweenReports = 0.1;

/// A device warns from inside a call, where nothing may be raised.
thread_local std::string device_warning;

class PythonHost final : public llm::LoadHost {
 public:
  PythonHost(const LoadOptions& options, nb::handle on_progress, nb::handle on_warning)
      : options_(options), on_progress_(on_progress), on_warning_(on_warning) {}

  Async<std::optional<gpu::Device>> open_device() override {
    const auto hold = [](std::string_view warning) { device_warning = warning; };
    co_return gpu::Device::select(options_.device, {.on_warning = hold});
  }
  int threads(const std::optional<gpu::Device>& /*device*/) const override {
    return options_.threads;
  }

  void warn(std::string_view warning) override {
    const nb::gil_scoped_acquire locked;
    on_warning_(to_str(warning));
  }

  Async<> prepare(std::span<const llm::Transfer> reads, int /*threads*/) override {
    copied_ = to_copy_ = 0;
    for (const llm::Transfer& read : reads) to_copy_ += read.from.bytes();
    on_copied(0);
    co_return;
  }
  void on_copied(int64_t bytes) override { report("load", copied_ += bytes, to_copy_); }
  void on_checking() override {
    on_loaded();
    report("check", 0, 0);
  }
  /// Weights that are used where they lie are never copied.
  void on_loaded() { report("load", to_copy_, to_copy_); }

  /// This is also where Ctrl-C is heard. An end is reported once, however soon it comes.
  void report(std::string_view phase, int64_t bytes, int64_t total) {
    const bool is_repeated = std::exchange(latest_, {phase, bytes}) == std::pair(phase, bytes);
    const bool is_edge = bytes == 0 || bytes == total;
    if (since_report_.seconds() < kSecondsBetweenReports && (is_repeated || !is_edge)) return;
    since_report_ = {};
    const nb::gil_scoped_acquire locked;
    check_interruptions();
    on_progress_(to_str(phase), bytes, total);
  }

 private:
  const LoadOptions& options_;
  nb::handle on_progress_;
  nb::handle on_warning_;
  int64_t copied_ = 0;
  int64_t to_copy_ = 0;
  std::pair<std::string_view, int64_t> latest_;
  Stopwatch since_report_;
};

/// The files outlive the host, and with it Python's callbacks.
ModelFiles files_of(const std::string& model, const std::weak_ptr<PythonHost>& weak) {
  return hub::open_model(
      model,
      [weak](std::string_view /*file*/, int64_t done, int64_t total) {
        if (const auto host = weak.lock()) host->report("download", done, total);
      },
      [weak](std::string_view text) {
        if (const auto host = weak.lock()) host->warn(text);
      });
}

}  // namespace

LoadedModel LoadedModel::renewed() const {
  LoadedModel copy = *this;
  copy.completer = {Engine(model(), options), name};
  return copy;
}

LoadedModel load(const nb::bytes& model, const nb::dict& options, nb::handle on_progress,
                 nb::handle on_warning) {
  const std::string source(model.c_str(), model.size());
  const LoadOptions chosen = read_load_options(options);
  const auto host = std::make_shared<PythonHost>(chosen, on_progress, on_warning);
  const Unlocked unlocked;
  const llm::Sources files = llm::sources_of(files_of(source, host));
  const llm::CheckedModel loaded =
      llm::load_checked(files, chosen.weights, chosen.device == "auto", *host).get();
  if (!loaded.device) host->on_loaded();
  const std::string name = hub::shown_name(source);
  return {name,
          chosen.engine,
          loaded.device.has_value(),
          bench::describe(loaded.device, chosen.threads),
          {Engine(loaded.model, chosen.engine), name}};
}

void issue_device_warning() {
  if (device_warning.empty()) return;
  const std::string warning = std::exchange(device_warning, "");
  if (PyErr_WarnEx(PyExc_RuntimeWarning, warning.c_str(), 1) < 0) throw nb::python_error();
}

}  // namespace flashmoon::python

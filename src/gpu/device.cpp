// Choosing and opening a device, and compiling and binding kernels on it.
#include <algorithm>
#include <charconv>
#include <mutex>
#include <numeric>

#include "gpu/launch.h"
#include "gpu/state.h"
#include "gpu/subgroup_probe.h"
#include "gpu/waiting.h"

namespace flashmoon::gpu {
namespace {

using detail::Access;

// NVIDIA's driver can crash if two threads list its adapters at once, and opening one lists them.
constinit std::mutex adapters_mutex;

std::vector<AdapterInfo> list_adapters() {
  const std::scoped_lock lock(adapters_mutex);
  return implementation.list_adapters();
}

std::unique_ptr<Driver> open_driver(int listed_index, const DeviceOptions& options) {
  const std::scoped_lock lock(adapters_mutex);
  return implementation.open_driver(listed_index, options);
}

/// Indices into `listed`, best first.
std::vector<int> ranking(const std::vector<AdapterInfo>& listed) {
  std::vector<int> order(listed.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int index) { return listed[index].kind; });
  return order;
}

/// About half a second on a slow adapter of each kind. macOS ends a submit sooner than that, so
/// there it is a tenth of a second.
double default_flops_per_submit(const AdapterInfo& adapter) {
  if (adapter.kind == AdapterKind::software) return 2e9;
  const double flops = adapter.kind == AdapterKind::discrete ? 300e9 : 40e9;
  return adapter.backend == "Metal" ? flops / 5 : flops;
}

}  // namespace

std::string to_string(AdapterKind kind) {
  constexpr std::array kNames{"discrete", "integrated", "other", "software"};
  return kNames[static_cast<int>(kind)];
}

Limits operator&(const Limits& a, const Limits& b) {
  return {.buffer_bytes = std::min(a.buffer_bytes, b.buffer_bytes),
          .binding_bytes = std::min(a.binding_bytes, b.binding_bytes),
          .workgroup_bytes = std::min(a.workgroup_bytes, b.workgroup_bytes),
          .workgroup_threads = std::min(a.workgroup_threads, b.workgroup_threads),
          .subgroups = a.subgroups && b.subgroups,
          .timestamps = a.timestamps && b.timestamps,
          .matrix_units = a.matrix_units && b.matrix_units && a.subgroups && b.subgroups};
}

std::vector<AdapterInfo> adapters() {
  const std::vector<AdapterInfo> listed = list_adapters();
  std::vector<AdapterInfo> ranked;
  for (const int index : ranking(listed)) ranked.push_back(listed[index]);
  return ranked;
}

Device detail::make_device(std::unique_ptr<Driver> driver, const DeviceOptions& options) {
  const auto check_amount = [](std::string_view name, double amount) {
    require(amount >= 0, name, " is ", amount, ", but must not be negative");
  };
  check_amount("flops_per_submit", options.flops_per_submit);
  check_amount("timeout_seconds", options.timeout_seconds);
  auto state = std::make_shared<DeviceState>();
  state->info = driver->info();
  state->limits = driver->limits() & options.limits.value_or(driver->limits());
  if (state->limits.matrix_units) state->matrix_units = driver->matrix_units();
  state->driver = std::move(driver);
  state->flops_per_submit = options.flops_per_submit > 0 ? options.flops_per_submit
                                                         : default_flops_per_submit(state->info);
  state->log = options.log ? options.log : [](std::string_view) {};
  state->warn = options.on_warning ? options.on_warning : state->log;
  state->log(concat("opened ", state->info.name, " (", state->info.kind, ")"));
  // Made now, so that the first pass that writes a few bytes creates nothing.
  state->pass_bytes = state->create_buffer(4096, BufferUse::compute);
  return Access::wrap<Device>(std::move(state));
}

Device Device::open(const DeviceOptions& options) {
  const std::vector<int> order = ranking(list_adapters());
  require(!order.empty(),
          "no GPU was found: WebGPU needs a Vulkan, Metal or D3D12 driver, and a build with "
          "FLASHMOON_WEBGPU on");
  require(options.adapter >= 0 && options.adapter < std::ssize(order),
          "there is no gpu:", options.adapter,
          "; the adapters are gpu:0 to gpu:", order.size() - 1);
  Device device = detail::make_device(open_driver(order[options.adapter], options), options);
  detail::DeviceState& state = *device.state_;
  if (state.limits.subgroups && !state.with_driver(subgroups_are_consecutive)) {
    state.limits.subgroups = state.limits.matrix_units = false;
    state.matrix_units.reset();
    state.log("its subgroups are not made of consecutive threads, and will not be used");
  }
  return device;
}

std::optional<Device> Device::select(std::string_view name, DeviceOptions options) {
  options.adapter = 0;
  if (name == "cpu") return std::nullopt;
  if (name == "auto") {
    const std::vector<AdapterInfo> found = adapters();
    if (found.empty() || found[0].kind == AdapterKind::software) return std::nullopt;
  } else if (name != "gpu") {
    const std::string_view number = name.starts_with("gpu:") ? name.substr(4) : "";
    const char* end = std::to_address(number.end());
    const auto [stop, error] =
        std::from_chars(std::to_address(number.begin()), end, options.adapter);
    require(error == std::errc() && stop == end, "unknown device '", name,
            "': use auto, cpu, gpu or gpu:N");
  }
  return open(options);
}

const AdapterInfo& Device::info() const { return state_->info; }
const Limits& Device::limits() const { return state_->limits; }

Statistics Device::statistics() const {
  const std::scoped_lock lock(state_->mutex);
  Statistics statistics = state_->statistics;
  statistics.live_bytes = state_->ledger->live_bytes;
  return statistics;
}

Kernel detail::DeviceState::kernel_for(std::string_view key, std::string_view label, Trust trust,
                                       const std::function<std::string()>& make_wgsl) {
  return with_driver([&](Driver& webgpu) {
    auto cached = kernels.find(key);
    if (cached == kernels.end()) {
      log(concat("compiling ", label));
      auto kernel = std::make_shared<KernelState>(KernelState{
          ledger, webgpu.create_pipeline(make_wgsl(), label, trust), std::string(label)});
      if (kernels.size() == kMaxCachedKernels) {
        const auto last_use = [](const auto& entry) { return entry.second.last_use; };
        kernels.erase(std::ranges::min_element(kernels, {}, last_use));
      }
      cached = kernels.emplace(key, CachedKernel{std::move(kernel)}).first;
      ++statistics.pipelines;
    }
    cached->second.last_use = ++kernel_uses;
    return Access::wrap<Kernel>(cached->second.kernel);
  });
}

Kernel Device::compile(std::string_view wgsl, std::string_view label) const {
  return state_->kernel_for(wgsl, label, Trust::none, [&] { return std::string(wgsl); });
}

Dispatch Device::bind(const Kernel& kernel, const std::vector<Binding>& bindings, Grid grid,
                      double flops) const {
  const auto& compiled = Access::state(kernel);
  require(compiled && compiled->ledger == state_->ledger,
          "bind: the kernel was not compiled on this device");
  require(std::max({grid.x, grid.y, grid.z}) <= kMaxWorkgroups, compiled->label, ": a grid of ",
          grid.x, " x ", grid.y, " x ", grid.z, " exceeds ", kMaxWorkgroups,
          " workgroups on an axis");
  detail::DispatchState dispatch{compiled, {}, {}, grid, flops};
  std::vector<BufferRange> ranges;
  for (const auto& [start, wanted] : bindings) {
    const std::string action = concat(compiled->label, ", binding ", ranges.size());
    const int64_t bytes = round_up(wanted.value_or(start.buffer.size() - start.offset), 4);
    require(start.offset % kBindingAlignment == 0, action, ": offset ", start.offset,
            " is not a multiple of ", kBindingAlignment);
    require(bytes > 0 && bytes <= limits().binding_bytes, action, ": ", bytes,
            " bytes is outside the device's range of 4 to ", limits().binding_bytes);
    ranges.push_back(state_->range_of(action, start, bytes));
    dispatch.buffers.push_back(start.buffer);
  }
  state_->with_driver([&](Driver& driver) {
    dispatch.bind_group = driver.create_bind_group(compiled->pipeline.get(), ranges);
    ++state_->statistics.bind_groups;
  });
  return Access::wrap<Dispatch>(std::make_shared<detail::DispatchState>(std::move(dispatch)));
}

void Device::sync() const {
  state_->with_driver([&](Driver& driver) {
    driver.wait_idle();
    state_->staged_bytes = 0;
  });
}

Async<> sync(const Device& device) {
  co_await Access::state(device)->with_driver([](Driver& driver) { return driver.until_idle(); });
  device.sync();
}

double readback_seconds(const Device& device) {
  return Access::state(device)->driver->readback_seconds();
}

void Device::destroy() const {
  const std::scoped_lock lock(state_->mutex);
  if (state_->lost) return;
  state_->lost = "the GPU device was destroyed";
  state_->log(*state_->lost);
  state_->driver->destroy();
}

}  // namespace flashmoon::gpu

#include "gpu/js_driver.h"

#include "gpu/state.h"

namespace flashmoon::gpu {
namespace {

using detail::Access;
using js::Value;

const Value& value_of(const void* handle) { return *static_cast<const Value*>(handle); }

Handle hold(Value object) { return std::make_shared<Value>(std::move(object)); }

/// A command as `Driver.submit` reads it: six doubles, of which the objects are handles.
using Encoded = std::array<double, 6>;

Encoded encode(const DispatchCommand& command) {
  const auto& [pipeline, bind_group, grid] = command;
  return {0,
          1.0 * value_of(pipeline).handle(),
          1.0 * value_of(bind_group).handle(),
          1.0 * grid.x,
          1.0 * grid.y,
          1.0 * grid.z};
}

Encoded encode(const CopyCommand& command) {
  const auto& [from, to, to_offset] = command;
  return {1,
          1.0 * value_of(from.buffer).handle(),
          1.0 * value_of(to).handle(),
          static_cast<double>(from.offset),
          static_cast<double>(to_offset),
          static_cast<double>(from.bytes)};
}

class JsDriver final : public Driver {
 public:
  explicit JsDriver(Value driver) : driver_(std::move(driver)) {}

  AdapterInfo info() const override {
    const Value info = driver_["info"];
    AdapterInfo described{info["name"].text(), "", "WebGPU", AdapterKind::other};
    for (const auto kind :
         {AdapterKind::discrete, AdapterKind::integrated, AdapterKind::software}) {
      if (info["kind"].text() == to_string(kind)) described.kind = kind;
    }
    return described;
  }

  Limits limits() const override {
    const Value limits = driver_["device"]["limits"];
    return {.buffer_bytes = usable_buffer_bytes(limits["maxBufferSize"].integer()),
            .binding_bytes = usable_binding_bytes(limits["maxStorageBufferBindingSize"].integer()),
            .workgroup_bytes = limits["maxComputeWorkgroupStorageSize"].integer(),
            .workgroup_threads = std::min(limits["maxComputeInvocationsPerWorkgroup"].integer(),
                                          limits["maxComputeWorkgroupSizeX"].integer()),
            .subgroups = driver_["subgroups"].is_true(),
            .matrix_units = matrix_units().has_value()};
  }

  std::optional<MatrixUnits> matrix_units() const override {
    const Value units = driver_["matrixUnits"];
    if (units.is_undefined()) return std::nullopt;
    return MatrixUnits{units["side"].integer(), units["subgroupWidth"].integer()};
  }

  Handle create_buffer(int64_t bytes, BufferUse use) override {
    // JavaScript would keep the memory until its next collection.
    const auto release = [driver = driver_](const Value* buffer) {
      driver.call("releaseBuffer", *buffer);
      delete buffer;
    };
    return {new Value(use == BufferUse::readback ? driver_.call("createStaging", bytes)
                                                 : driver_.call("createBuffer", bytes)),
            release};
  }

  Handle create_pipeline(std::string_view wgsl, std::string_view label, Trust /*trust*/) override {
    return hold(driver_.call("createPipeline", wgsl, label));
  }

  Handle create_bind_group(void* pipeline, std::span<const BufferRange> ranges) override {
    std::vector<Value> resources;
    resources.reserve(ranges.size());
    for (const auto& [buffer, offset, bytes] : ranges) {
      resources.push_back(
          Value::object({{"buffer", value_of(buffer)}, {"offset", offset}, {"size", bytes}}));
    }
    return hold(driver_.call("createBindGroup", value_of(pipeline), Value::array(resources)));
  }

  void write(void* buffer, int64_t offset, std::span<const std::byte> bytes) override {
    driver_.call("write", value_of(buffer), offset, Value::view(bytes));
  }

  std::uint64_t submit(std::span<const Command> commands) override {
    std::vector<Encoded> encoded;
    encoded.reserve(commands.size());
    for (const Command& command : commands) {
      encoded.push_back(std::visit([](const auto& each) { return encode(each); }, command));
    }
    driver_.call("submit", Value::view(std::as_bytes(std::span(encoded))));
    return 0;
  }

  void submit_timed(std::span<const Command> /*commands*/, void* /*ticks*/) override {
    fail("timestamps are not taken in JavaScript");
  }
  double nanoseconds_per_tick() const override { return 1; }

  bool can_block() const override { return false; }

  Async<> until_readable(void* buffer) override {
    co_await driver_.call("untilReadable", value_of(buffer));
  }

  void read(std::uint64_t /*submission*/, void* buffer, int64_t offset,
            std::span<std::byte> bytes) override {
    driver_.call("read", value_of(buffer), offset, Value::view(bytes));
  }

  Async<> until_idle() override { co_await driver_.call("untilIdle"); }
  void wait_idle() override {}
  void destroy() override {}

  double readback_seconds() const override { return driver_["readbackSeconds"].number(); }

 private:
  Value driver_;
};

}  // namespace

Device adopt(const Value& driver) {
  const auto warn = [driver](std::string_view warning) { driver.call("warn", warning); };
  Device device = detail::make_device(std::make_unique<JsDriver>(driver), {.on_warning = warn});
  Access::state(device)->passed_kernels.fill(driver["hasPassedChecks"].is_true());
  return device;
}

Buffer adopt(const Device& device, const Value& buffer) {
  const int64_t size = buffer["size"].integer();
  return Access::wrap<Buffer>(std::make_shared<const detail::BufferState>(
      detail::BufferState{Access::state(device)->ledger, hold(buffer), size, size}));
}

Value to_js(std::span<const Dispatch> dispatches) {
  Value list = Value::array();
  for (const Dispatch& dispatch : dispatches) {
    const auto& [kernel, buffers, bind_group, grid, flops] = *Access::state(dispatch);
    list.call("push", Value::object({{"pipeline", value_of(kernel->pipeline.get())},
                                     {"bindGroup", value_of(bind_group.get())},
                                     {"grid", Value::array(std::array{grid.x, grid.y, grid.z})}}));
  }
  return list;
}

}  // namespace flashmoon::gpu

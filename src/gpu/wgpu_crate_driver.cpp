// The driver on the wgpu crate. Unlike wgpu-native, it reports every loss of a device, and its
// waits can end.
#include <deque>
#include <utility>

#include "core/message.h"
#include "gpu/wgpu_crate.h"

namespace flashmoon::gpu {
namespace crate {
namespace {

/// A program that never waits is made to, once this many submissions are outstanding.
constexpr std::size_t kMaxPendingSubmissions = 4096;

std::string to_string(Text text) { return {text.data, text.size}; }

template <class Elements>
Slice<typename Elements::value_type> slice_of(const Elements& elements) {
  return {elements.data(), elements.size()};
}

Handle own(void* object) { return object ? Handle(object, flashmoon_wgpu_release) : nullptr; }

/// Takes a call's report.
struct Outcome {
  std::optional<Fault> fault;
  std::string message;

  operator Reporter() {
    return {this, [](void* to, Fault fault, Text message) {
              *static_cast<Outcome*>(to) = {fault, to_string(message)};
            }};
  }

  void throw_fault(std::string_view action) const {
    if (!fault) return;
    if (fault == Fault::lost) throw DeviceLost(concat("the GPU device was lost: ", message));
    if (fault == Fault::out_of_memory)
      throw OutOfMemory(concat("out of GPU memory while ", action));
    fail("WebGPU error while ", action, ": ", message);
  }
};

struct Adapter {
  Handle handle;
  AdapterInfo info;
  Limits limits;
  MatrixUnits matrix_units;
};

Adapter describe(void* adapter, const AdapterFacts& facts) {
  const AdapterInfo info{to_string(facts.name),
                         concat(to_string(facts.driver), " ", to_string(facts.driver_version)),
                         to_string(facts.backend), facts.kind};
  // wgpu does not know the width on Metal, where only GPUs of 32 have matrices.
  const MatrixUnits units{(facts.matrix_sides & 16) != 0 ? 16 : facts.matrix_sides & 8,
                          info.backend == "Metal" ? 32 : facts.widest_subgroup,
                          !info.driver.starts_with("llvmpipe")};
  const Abilities& offered = facts.abilities;
  return {own(adapter),
          info,
          {usable_buffer_bytes(offered.buffer_bytes), usable_binding_bytes(offered.binding_bytes),
           offered.workgroup_bytes, offered.workgroup_threads, offered.subgroups,
           offered.timestamps, offered.matrix_units && units.side > 0},
          units};
}

class CrateDriver final : public Driver {
 public:
  CrateDriver(const Adapter& adapter, const DeviceOptions& options)
      : info_(adapter.info),
        limits_(adapter.limits & options.limits.value_or(adapter.limits)),
        matrix_units_(adapter.matrix_units),
        timeout_seconds_(timeout_seconds(info_, options)) {
    Outcome outcome = open(adapter);
    // wgpu offers matrices wherever a driver lists their shapes, even if it then has none to give.
    if (outcome.fault && std::exchange(limits_.matrix_units, false)) outcome = open(adapter);
    require(!outcome.fault, "cannot open ", info_.name, ": ", outcome.message);
  }

  CrateDriver(const CrateDriver&) = delete;
  CrateDriver& operator=(const CrateDriver&) = delete;

  /// A device that hangs is leaked, since releasing it would wait for ever.
  ~CrateDriver() override {
    wait_through(submitted_);
    if (!hangs_) flashmoon_wgpu_release(gpu_);
  }

  AdapterInfo info() const override { return info_; }
  Limits limits() const override { return limits_; }
  std::optional<MatrixUnits> matrix_units() const override { return matrix_units_; }

  Handle create_buffer(int64_t bytes, BufferUse use) override {
    return own(call(concat("allocating ", bytes, " bytes on the GPU"), flashmoon_wgpu_create_buffer,
                    bytes, use == BufferUse::readback));
  }

  Handle create_pipeline(std::string_view wgsl, std::string_view label, Trust trust) override {
    return own(call(concat("compiling ", label), flashmoon_wgpu_create_pipeline, slice_of(wgsl),
                    trust == Trust::trusted));
  }

  Handle create_bind_group(void* pipeline, std::span<const BufferRange> ranges) override {
    return own(
        call("binding buffers", flashmoon_wgpu_create_bind_group, pipeline, slice_of(ranges)));
  }

  void write(void* buffer, int64_t offset, std::span<const std::byte> bytes) override {
    call("writing to the GPU", flashmoon_wgpu_write, buffer, offset, slice_of(bytes));
    writes_pending_ = true;
  }

  std::uint64_t submit(std::span<const Command> commands) override {
    submit_timed(commands, nullptr);
    return submitted_;
  }

  void submit_timed(std::span<const Command> commands, void* ticks) override {
    if (pending_.size() == kMaxPendingSubmissions) wait_for(first_pending());
    std::vector<Step> steps;
    steps.reserve(commands.size());
    for (const Command& command : commands) {
      steps.push_back({std::get_if<DispatchCommand>(&command), std::get_if<CopyCommand>(&command)});
    }
    pending_.push_back(
        own(call("submitting a pass", flashmoon_wgpu_submit, slice_of(steps), ticks)));
    ++submitted_;
    writes_pending_ = false;
  }

  double nanoseconds_per_tick() const override {
    return call("timing a pass", flashmoon_wgpu_nanoseconds_per_tick);
  }

  void read(std::uint64_t submission, void* buffer, int64_t offset,
            std::span<std::byte> bytes) override {
    wait_for(submission);
    const BufferRange from{buffer, offset, std::ssize(bytes)};
    call("reading from the GPU", flashmoon_wgpu_read, &from, bytes.data());
  }

  void wait_idle() override {
    if (writes_pending_) submit({});
    wait_for(submitted_);
  }

  void destroy() override {
    wait_through(submitted_);
    pending_.clear();
    flashmoon_wgpu_destroy(Outcome(), gpu_);
  }

 private:
  Outcome open(const Adapter& adapter) {
    const Abilities wanted{static_cast<std::uint64_t>(limits_.buffer_bytes),
                           static_cast<std::uint64_t>(limits_.binding_bytes),
                           static_cast<std::uint32_t>(limits_.workgroup_bytes),
                           static_cast<std::uint32_t>(limits_.workgroup_threads),
                           limits_.subgroups,
                           limits_.timestamps,
                           limits_.matrix_units};
    Outcome outcome;
    gpu_ = flashmoon_wgpu_open(outcome, adapter.handle.get(), &wanted);
    return outcome;
  }

  /// A software adapter also compiles a shader when it first runs it.
  static double timeout_seconds(const AdapterInfo& info, const DeviceOptions& options) {
    constexpr double kYear = 365 * 24 * 3600;
    if (options.timeout_seconds > 0) return std::min(options.timeout_seconds, kYear);
    return info.kind == AdapterKind::software ? 600 : 60;
  }

  /// Calls one of the library's functions on this device, and throws what it reports.
  template <class Result, class... Parameters>
  Result call(std::string_view action, Result (*function)(Reporter, void*, Parameters...),
              std::type_identity_t<Parameters>... arguments) const {
    Outcome outcome;
    if constexpr (std::is_void_v<Result>) {
      function(outcome, gpu_, arguments...);
      outcome.throw_fault(action);
    } else {
      const Result result = function(outcome, gpu_, arguments...);
      outcome.throw_fault(action);
      return result;
    }
  }

  /// Submissions are numbered from 1.
  std::uint64_t first_pending() const { return submitted_ + 1 - pending_.size(); }

  /// Waits for each submission in turn, so that a long queue has time for as long as it moves.
  Outcome wait_through(std::uint64_t submission) {
    Outcome outcome;
    while (!hangs_ && !outcome.fault && first_pending() <= submission && !pending_.empty()) {
      flashmoon_wgpu_wait(outcome, gpu_, pending_.front().get(), timeout_seconds_);
      pending_.pop_front();
      hangs_ = outcome.fault == Fault::timeout;
    }
    return outcome;
  }

  void wait_for(std::uint64_t submission) {
    const Outcome outcome = wait_through(submission);
    if (hangs_) {
      throw DeviceLost(concat("the GPU device was lost: it did not finish its work within ",
                              timeout_seconds_, " s"));
    }
    outcome.throw_fault("waiting for the GPU");
  }

  AdapterInfo info_;
  Limits limits_;
  MatrixUnits matrix_units_;
  double timeout_seconds_;
  void* gpu_ = nullptr;
  /// The submissions that have not been waited for, of which the last is number `submitted_`.
  std::deque<Handle> pending_;
  std::uint64_t submitted_ = 0;
  bool writes_pending_ = false;
  bool hangs_ = false;
};

std::vector<Adapter> enumerate() {
  std::vector<Adapter> found;
  const auto add = [](void* to, void* adapter, const AdapterFacts* facts) {
    static_cast<std::vector<Adapter>*>(to)->push_back(describe(adapter, *facts));
  };
  Outcome outcome;
  flashmoon_wgpu_list_adapters(outcome, &found, add);
  require(!outcome.fault, "cannot list the GPUs: ", outcome.message);
  return found;
}

std::vector<AdapterInfo> list_adapters() {
  std::vector<AdapterInfo> infos;
  for (const Adapter& adapter : enumerate()) infos.push_back(adapter.info);
  return infos;
}

std::unique_ptr<Driver> open_driver(int listed_index, const DeviceOptions& options) {
  const std::vector<Adapter> found = enumerate();
  require(listed_index < std::ssize(found), "the GPU disappeared while it was being opened");
  return std::make_unique<CrateDriver>(found[listed_index], options);
}

}  // namespace
}  // namespace crate

constinit Implementation implementation{crate::list_adapters, crate::open_driver};

}  // namespace flashmoon::gpu

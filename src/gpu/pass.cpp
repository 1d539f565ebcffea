// Recording passes, and turning them into the driver's commands.
#include <algorithm>

#include "gpu/state.h"

namespace flashmoon::gpu {
namespace {

using detail::Access;
using detail::DeviceState;

// WebGPU's largest query set holds 4096 timestamps.
constexpr std::size_t kMaxTimedDispatches = 2048;

CopyCommand copy_command(const DeviceState& device, const Address& to, const Address& from,
                         int64_t bytes) {
  return {device.range_of("copy", from, bytes), device.range_of("copy", to, bytes).buffer,
          to.offset};
}

/// Checks every step, so that a bad pass runs no part. A queue write would overtake the steps
/// before it; so the pass's bytes all go to one buffer first, and each write becomes a copy.
std::vector<Command> lower(const Device& device, const Pass& pass) {
  DeviceState& state = *Access::state(device);
  const std::span<const std::byte> written = Access::written(pass);
  if (state.pass_bytes.size() < std::ssize(written)) {
    state.pass_bytes = device.alloc(ceil_power_of_two(std::ssize(written)));
  }
  std::vector<Command> commands;
  commands.reserve(Access::steps(pass).size());
  for (const auto& step : Access::steps(pass)) {
    if (const auto* copy = std::get_if<Access::Copy>(&step)) {
      commands.emplace_back(copy_command(state, copy->to, copy->from, copy->bytes));
    } else if (const auto* write = std::get_if<Access::Write>(&step)) {
      const Address from(state.pass_bytes, write->first_byte);
      commands.emplace_back(copy_command(state, write->to, from, write->bytes));
    } else {
      const auto& [kernel, buffers, bind_group, grid, flops] =
          *Access::state(std::get<Dispatch>(step));
      require(kernel->ledger == state.ledger, kernel->label, " was bound on another device");
      commands.emplace_back(DispatchCommand{kernel->pipeline.get(), bind_group.get(), grid});
    }
  }
  if (!written.empty())
    state.driver->write(Access::state(state.pass_bytes)->handle.get(), 0, written);
  return commands;
}

/// Cuts the pass into runs of steps that keep within the device's budget for one submit. A long
/// pass starts with smaller ones, so that the GPU works while the host encodes the rest.
std::vector<Range> submissions(const DeviceState& device, const Pass& pass,
                               std::size_t max_dispatches) {
  constexpr std::size_t kLongPassSteps = 100;
  double budget = device.flops_per_submit / (Access::steps(pass).size() > kLongPassSteps ? 16 : 1);
  std::vector<Range> runs{{0, 0}};
  double flops = 0;
  std::size_t dispatches = 0;
  for (const auto& step : Access::steps(pass)) {
    if (const auto* dispatch = std::get_if<Dispatch>(&step)) {
      const double cost = Access::state(*dispatch)->flops;
      if (dispatches == max_dispatches || (flops > 0 && flops + cost > budget)) {
        budget = std::min(2 * budget, device.flops_per_submit);
        runs.push_back({runs.back().end, runs.back().end});
        flops = 0;
        dispatches = 0;
      }
      flops += cost;
      ++dispatches;
    }
    ++runs.back().end;
  }
  return runs;
}

}  // namespace

void Pass::dispatch(const Dispatch& dispatch) {
  require(Access::state(dispatch) != nullptr, "dispatch: nothing was bound");
  steps_.emplace_back(dispatch);
}

void Pass::dispatch(std::span<const Dispatch> dispatches) {
  for (const Dispatch& each : dispatches) dispatch(each);
}

void Pass::copy(const Address& to, const Address& from, std::int64_t bytes) {
  require(to.offset % 4 == 0 && from.offset % 4 == 0 && bytes % 4 == 0, "copy: offsets ", to.offset,
          " and ", from.offset, " and size ", bytes, " must be multiples of 4");
  require(to.buffer != from.buffer, "copy: WebGPU cannot copy within one buffer");
  steps_.emplace_back(Copy{to, from, bytes});
}

void Pass::write(const Address& to, std::span<const std::byte> bytes) {
  require(to.offset % 4 == 0 && bytes.size() % 4 == 0, "write: offset ", to.offset, " and size ",
          bytes.size(), " must be multiples of 4");
  steps_.emplace_back(Write{to, std::ssize(written_), std::ssize(bytes)});
  written_.insert(written_.end(), bytes.begin(), bytes.end());
}

void Device::submit(const Pass& pass) const {
  state_->with_driver([&](Driver& driver) {
    const std::vector<Command> commands = lower(*this, pass);
    for (const Range run : submissions(*state_, pass, commands.size())) {
      driver.submit(std::span(commands).subspan(run.begin, run.size()));
      ++state_->statistics.submits;
    }
  });
}

std::vector<Timing> Device::profile(const Pass& pass) const {
  require(limits().timestamps, "profile: ", info().name, " was opened without timestamp queries");
  return state_->with_driver([&](Driver& driver) {
    const std::vector<Command> commands = lower(*this, pass);
    std::vector<std::uint64_t> ticks(2 * kMaxTimedDispatches);
    const Buffer resolved = alloc(std::ssize(ticks) * 8);
    std::vector<Timing> timings;
    for (const Range run : submissions(*state_, pass, kMaxTimedDispatches)) {
      driver.submit_timed(std::span(commands).subspan(run.begin, run.size()),
                          Access::state(resolved)->handle.get());
      ++state_->statistics.submits;
      read(resolved, std::as_writable_bytes(std::span(ticks)));
      const std::uint64_t* tick = ticks.data();
      for (const auto& step : std::span(Access::steps(pass)).subspan(run.begin, run.size())) {
        if (const auto* dispatch = std::get_if<Dispatch>(&step)) {
          const auto elapsed = static_cast<double>(std::max(tick[0], tick[1]) - tick[0]);
          timings.push_back({Access::state(*dispatch)->kernel->label,
                             elapsed * driver.nanoseconds_per_tick() * 1e-6});
          tick += 2;
        }
      }
    }
    return timings;
  });
}

}  // namespace flashmoon::gpu

// A driver that passes every call on to another, for tests to change some of them.
#pragma once

#include "gpu/driver.h"

namespace flashmoon::test {

class ForwardingDriver : public gpu::Driver {
 public:
  explicit ForwardingDriver(gpu::Driver& real) : real_(real) {}

  gpu::AdapterInfo info() const override { return real_.info(); }
  gpu::Limits limits() const override { return real_.limits(); }
  std::optional<gpu::MatrixUnits> matrix_units() const override { return real_.matrix_units(); }
  double nanoseconds_per_tick() const override { return real_.nanoseconds_per_tick(); }

  gpu::Handle create_buffer(int64_t bytes, gpu::BufferUse use) override {
    return next().create_buffer(bytes, use);
  }
  gpu::Handle create_pipeline(std::string_view wgsl, std::string_view label,
                              gpu::Trust trust) override {
    return next().create_pipeline(wgsl, label, trust);
  }
  gpu::Handle create_bind_group(void* pipeline, std::span<const gpu::BufferRange> ranges) override {
    return next().create_bind_group(pipeline, ranges);
  }
  void write(void* buffer, int64_t offset, std::span<const std::byte> bytes) override {
    next().write(buffer, offset, bytes);
  }
  std::uint64_t submit(std::span<const gpu::Command> commands) override {
    return next().submit(commands);
  }
  void submit_timed(std::span<const gpu::Command> commands, void* ticks) override {
    next().submit_timed(commands, ticks);
  }
  void read(std::uint64_t submission, void* buffer, int64_t offset,
            std::span<std::byte> bytes) override {
    next().read(submission, buffer, offset, bytes);
  }
  void wait_idle() override { next().wait_idle(); }
  /// The other driver may serve again.
  void destroy() override { next(); }

 protected:
  /// Is called for everything that reaches the GPU.
  virtual gpu::Driver& next() { return real_; }

 private:
  gpu::Driver& real_;
};

}  // namespace flashmoon::test

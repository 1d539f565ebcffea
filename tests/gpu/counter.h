// The smallest work that shows whether a device runs its steps in order.
#pragma once

#include "support/support.h"

namespace flashmoon::test {

inline constexpr std::string_view kAdd = R"(
  @group(0) @binding(0) var<storage, read_write> total: u32;
  @group(0) @binding(1) var<uniform> amount: u32;
  @compute @workgroup_size(1) fn main() { total += amount; })";

template <class T>
std::span<const std::byte> bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

inline int word_of(const gpu::Device& device, const gpu::Address& address) {
  return device.download({address, DType::i32, {1}}).values<int>()[0];
}

/// Adds 1 and then 2 to `total`, in one submit.
inline gpu::Pass add_one_then_two(const gpu::Device& device, const gpu::Buffer& total) {
  const gpu::Buffer amount = device.alloc(4);
  const gpu::Dispatch add = device.bind(device.compile(kAdd, "add"), {total, amount}, {});
  gpu::Pass pass;
  for (const int value : {1, 2}) {
    pass.write(amount, bytes_of(value));
    pass.dispatch(add);
  }
  return pass;
}

}  // namespace flashmoon::test

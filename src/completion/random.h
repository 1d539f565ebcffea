// Seeds and ids that differ from run to run, and from one replica to another.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>

namespace flashmoon::completion {

inline std::uint64_t random_bits() {
  std::random_device device;
  return std::uint64_t{device()} << 32 | device();
}

inline std::string new_id(std::string_view prefix) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string id(prefix);
  const std::uint64_t bits = random_bits();
  for (int shift = 0; shift < 64; shift += 4) id += kDigits[bits >> shift & 15];
  return id;
}

}  // namespace flashmoon::completion

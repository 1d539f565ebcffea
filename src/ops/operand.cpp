#include "ops/operand.h"

#include <cmath>

#include "core/message.h"

namespace flashmoon::ops {
namespace {

/// MurmurHash3's finaliser. gpu/choose.wgsl has the same.
std::uint32_t mix(std::uint32_t bits) {
  bits = (bits ^ (bits >> 16)) * 0x85ebca6bU;
  bits = (bits ^ (bits >> 13)) * 0xc2b2ae35U;
  return bits ^ (bits >> 16);
}

}  // namespace

detail::Location detail::operator+(const Location& location, std::int64_t bytes) {
  Location moved = location;
  if (location.host) {
    moved.host = {location.host, static_cast<const std::byte*>(location.host.get()) + bytes};
  } else {
    moved.resident.offset += bytes;
  }
  return moved;
}

int64_t rows_of(const Weight& weight) {
  int64_t rows = 0;
  for (const Operand& part : weight) rows += part.shape[0];
  return rows;
}

std::pair<TensorView, int64_t> find_row(const Weight& weight, int64_t row) {
  auto part = weight.begin();
  for (; row >= part->shape[0]; ++part) row -= part->shape[0];
  return {host(*part), row};
}

Tensor rotation_table(std::span<const double> frequencies, std::int64_t positions, double factor) {
  const int64_t half = std::ssize(frequencies);
  Tensor table(DType::f32, {positions, 2 * half});
  float* row = table.values<float>().data();
  for (int64_t position = 0; position < positions; ++position, row += 2 * half) {
    for (int64_t i = 0; i < half; ++i) {
      const double angle = static_cast<double>(position) * frequencies[i];
      row[i] = static_cast<float>(factor * std::cos(angle));
      row[half + i] = static_cast<float>(factor * std::sin(angle));
    }
  }
  return table;
}

std::uint32_t fold_seed(std::uint64_t seed) {
  return mix(mix(static_cast<std::uint32_t>(seed) + 0x9e3779b9U) ^
             static_cast<std::uint32_t>(seed >> 32));
}

std::uint32_t draw_key(std::uint64_t seed, int64_t position) {
  return mix(fold_seed(seed) + static_cast<std::uint32_t>(position));
}

double gumbel_noise(std::uint32_t key, int64_t token) {
  const std::uint32_t bits = mix(mix(static_cast<std::uint32_t>(token) + key) ^ key);
  return -std::log(-std::log1p(-(bits + 0.5) * 0x1p-32));
}

}  // namespace flashmoon::ops

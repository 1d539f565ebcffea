#include "ops/operand.h"

namespace flashmoon::ops {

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

}  // namespace flashmoon::ops

#include "llm/checkpoint.h"

#include <algorithm>

namespace flashmoon::llm {

int64_t StoredTensor::row_bytes() const {
  if (blocks != nullptr) return shape[1] / blocks->block_width * blocks->block_bytes;
  return Layout(dtype, shape).bytes() / shape[0];
}

int64_t StoredTensor::bytes() const {
  if (!order) return shape[0] * row_bytes();
  return ceil_div(skipped + shape[0], std::ssize(order->taken)) * order->period * row_bytes();
}

StoredTensor StoredTensor::rows(Range range) const {
  StoredTensor part = *this;
  const int64_t taken = order ? std::ssize(order->taken) : 1;
  part.offset += (skipped + range.begin) / taken * (order ? order->period : 1) * row_bytes();
  part.skipped = (skipped + range.begin) % taken;
  part.shape[0] = range.size();
  return part;
}

StoredTensor StoredTensor::in_order(RowOrder wanted) const {
  if (std::ssize(wanted.taken) == wanted.period && std::ranges::is_sorted(wanted.taken)) {
    return *this;
  }
  StoredTensor ordered = *this;
  ordered.shape[0] = shape[0] / wanted.period * std::ssize(wanted.taken);
  ordered.order = std::make_shared<const RowOrder>(std::move(wanted));
  return ordered;
}

Async<std::span<const std::byte>> StoredTensor::read(std::vector<std::byte>& buffer) const {
  const int64_t each = row_bytes();
  const int64_t reordered = order ? shape[0] * each : 0;
  buffer.resize(std::max<std::size_t>(buffer.size(), reordered + bytes()));
  const std::span<std::byte> stored = std::span(buffer).subspan(reordered, bytes());
  co_await file->read(offset, stored);
  if (!order) co_return stored;
  const int64_t taken = std::ssize(order->taken);
  for (int64_t row = 0; row < shape[0]; ++row) {
    const int64_t from =
        (skipped + row) / taken * order->period + order->taken[(skipped + row) % taken];
    std::copy_n(&stored[from * each], each, &buffer[row * each]);
  }
  co_return std::span(buffer).first(reordered);
}

}  // namespace flashmoon::llm

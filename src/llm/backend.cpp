#include "llm/backend.h"

#include <algorithm>

#include "core/message.h"
#include "cpu/parallel.h"
#include "ops/operand.h"
#include "ops/quantize.h"

namespace flashmoon::llm {
namespace {

constexpr int64_t kPieceElements = 2 << 20;
constexpr int64_t kMaxQueuedBytes = 32 << 20;

/// Turns stored rows into contiguous ones of the type that they are held in.
void convert_into(const MutableTensorView& to, const StoredTensor& from,
                  std::span<const std::byte> bytes, int threads) {
  if (from.blocks != nullptr) return ops::repack(to, *from.blocks, bytes, threads);
  const TensorView piece(bytes.data(), from.dtype, from.shape);
  if (!is_quantized(to.dtype)) return copy(to, piece);
  std::optional<Tensor> narrowed;
  if (piece.dtype == DType::f64) narrowed = convert(piece, DType::f32);
  require(ops::quantize_on_cpu(to, narrowed ? TensorView(*narrowed) : piece, threads), "tensor '",
          from.name, "' holds NaN, an infinity or a value too large for ", to.dtype);
}

/// Host memory is written in place, so that the threads also share the cost of first touching it.
void write_piece(const Backend& backend, const Transfer& piece, std::span<const std::byte> bytes,
                 int threads) {
  const auto& [from, to, adjust] = piece;
  if (from.blocks == nullptr && from.dtype == to.dtype && adjust == nullptr) {
    return backend.write(to, {bytes.data(), to.dtype, to.shape});
  }
  std::optional<Tensor> staged;
  if (backend.device()) staged.emplace(to.dtype, to.shape);
  const MutableTensorView converted = staged ? staged->view() : ops::host(to);
  convert_into(converted, from, bytes, cpu::resolve_threads(threads));
  if (adjust != nullptr) {
    auto* values = static_cast<float*>(converted.data);
    std::transform(values, values + to.elements(), values, adjust);
  }
  if (staged) backend.write(to, *staged);
}

}  // namespace

Backend::Backend(int threads) : threads_(threads) {
  require(threads >= 0, "threads is ", threads, ", but must not be negative");
}

Async<> Backend::fill(std::span<const Transfer> transfers,
                      std::function<void(int64_t)> on_copied) const {
  std::vector<std::byte> buffer;
  int64_t queued = 0;
  for (const auto& [from, to, adjust] : transfers) {
    const int64_t rows = to.shape[0];
    const int64_t step = round_up(ceil_div(kPieceElements, to.elements() / rows), kBandRows);
    int64_t told = 0;
    for (int64_t first = 0; first < rows; first += step) {
      const int64_t end = std::min(first + step, rows);
      const Transfer piece{from.rows({first, end}), to.slice(0, first, end), adjust};
      const std::span<const std::byte> bytes = co_await piece.from.read(buffer);
      write_piece(*this, piece, bytes, threads_);

      const int64_t done = from.rows({0, end}).bytes();
      if (on_copied) on_copied(done - std::exchange(told, done));
      queued += piece.to.bytes();
      if (queued >= kMaxQueuedBytes) {
        co_await sync();
        queued = 0;
      }
    }
  }
  co_await sync();
}

}  // namespace flashmoon::llm

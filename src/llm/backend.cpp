#include "llm/backend.h"

#include "core/message.h"
#include "cpu/parallel.h"
#include "ops/operand.h"
#include "ops/quantize.h"

namespace flashmoon::llm {
namespace {

constexpr int64_t kPieceElements = 2 << 20;
constexpr int64_t kMaxQueuedBytes = 32 << 20;

/// Host memory is written in place, so that the threads also share the cost of first touching it.
void write_quantized(const Backend& backend, const Operand& place, const TensorView& piece,
                     std::string_view name, int threads) {
  if (piece.dtype == DType::f64) {
    return write_quantized(backend, place, convert(piece, DType::f32), name, threads);
  }
  std::optional<Tensor> staged;
  if (backend.device()) staged.emplace(place.dtype, place.shape);
  require(ops::quantize_on_cpu(staged ? staged->view() : ops::host(place), piece,
                               cpu::resolve_threads(threads)),
          "tensor '", name, "' holds NaN, an infinity or a value too large for ", place.dtype);
  if (staged) backend.write(place, *staged);
}

}  // namespace

Backend::Backend(int threads) : threads_(threads) {
  require(threads >= 0, "threads is ", threads, ", but must not be negative");
}

Async<> Backend::fill(std::span<const Transfer> transfers,
                      std::function<void(int64_t)> on_copied) const {
  std::vector<std::byte> buffer;
  int64_t queued = 0;
  for (const auto& [from, to] : transfers) {
    const int64_t rows = to.shape[0];
    const int64_t step = round_up(ceil_div(kPieceElements, to.elements() / rows), kBandRows);
    for (int64_t first = 0; first < rows; first += step) {
      const int64_t end = std::min(first + step, rows);
      const StoredTensor stored = from.rows({first, end});
      buffer.resize(std::max<std::size_t>(buffer.size(), stored.bytes()));
      co_await stored.file->read(stored.offset, std::span(buffer).first(stored.bytes()));
      const TensorView piece(buffer.data(), stored.dtype, stored.shape);
      const Operand place = to.slice(0, first, end);
      if (piece.dtype == place.dtype) {
        write(place, piece);
      } else if (is_quantized(place.dtype)) {
        write_quantized(*this, place, piece, from.name, threads_);
      } else {
        write(place, convert(piece, place.dtype));
      }

      if (on_copied) on_copied(stored.bytes());
      queued += place.bytes();
      if (queued >= kMaxQueuedBytes) {
        co_await sync();
        queued = 0;
      }
    }
  }
  co_await sync();
}

}  // namespace flashmoon::llm

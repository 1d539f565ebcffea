#include "attention/gpu/plan.h"
#include "core/quantized.h"
#include "gpu/waiting.h"
#include "llm/backend.h"
#include "ops/gpu/kernels.h"
#include "os/os.h"

namespace flashmoon::llm {
namespace {

using ops::resident;

class GpuBackend final : public Backend {
 public:
  GpuBackend(gpu::Device device, int threads) : Backend(threads), device_(std::move(device)) {}

  std::optional<gpu::Device> device() const override { return device_; }

  /// WebGPU does not tell. But these two kinds have no memory other than the host's.
  std::optional<int64_t> capacity() const override {
    const gpu::AdapterInfo& info = device_.info();
    const bool is_apple = info.kind == gpu::AdapterKind::integrated && info.backend == "Metal";
    if (!is_apple && info.kind != gpu::AdapterKind::software) return std::nullopt;
    return os::usable_memory_bytes();
  }

  Operand alloc(DType dtype, const Shape& shape) const override {
    return device_.alloc(dtype, shape);
  }

  /// Neighbours that fit one binding together share a buffer, and so a dispatch. A matrix that is
  /// larger than one is cut.
  ops::Weight place(std::span<const Matrix> matrices,
                    std::vector<Transfer>& transfers) const override {
    ops::Weight weight;
    std::vector<Matrix> together;
    int64_t rows = 0;
    const auto close = [&] {
      weight.push_back(join(std::exchange(together, {}), std::exchange(rows, 0), transfers));
    };
    for (const auto& [stored, dtype] : matrices) {
      const int64_t most = gpu::rows_per_binding(device_.limits(), Layout(dtype, stored.shape));
      for (int64_t first = 0; first < stored.shape[0]; first += most) {
        const Matrix part{stored.rows({first, std::min(first + most, stored.shape[0])}), dtype};
        const int64_t added = part.stored.shape[0];
        if (rows > 0 && (rows + added > most || !can_join(together.back(), part))) close();
        together.push_back(part);
        rows += added;
      }
    }
    close();
    return weight;
  }

  void write(const Operand& to, const TensorView& from) const override {
    const auto bytes = static_cast<std::size_t>(from.bytes());
    device_.write(to.data.resident, {static_cast<const std::byte*>(from.data), bytes});
  }

  void copy(const Operand& to, const Operand& from) const override {
    gpu::Pass pass;
    pass.copy(to.data.resident, from.data.resident, from.bytes());
    device_.submit(pass);
  }

  PendingRead start_read(const Operand& from) const override {
    return [pending = device_.start_read(from.data.resident, from.bytes()),
            layout = Layout(from)]() mutable -> Async<Tensor> {
      const std::span<const std::byte> bytes = co_await gpu::wait(pending);
      co_return convert({bytes.data(), layout.dtype, layout.shape}, layout.dtype);
    };
  }

  Program compile(std::vector<Step> steps, gpu::ScratchMemory& scratch) const override {
    gpu::Plan plan{.device = device_, .scratch_memory = scratch};
    for (const Step& step : steps) ops::append_op(plan, step.op);
    scratch = plan.scratch_memory;
    return {{}, std::move(plan.dispatches)};
  }

  void run(const Program& program) const override {
    gpu::Pass pass;
    pass.dispatch(program.dispatches);
    device_.submit(pass);
  }

  Async<> sync() const override { return gpu::sync(device_); }

  Async<> check_fast_kernels() const override {
    co_await attn::check_matrix_units(device_);
    co_await ops::check_matrix_units(device_);
  }

 private:
  /// Writes to a buffer go by whole words, and a band cannot be shared.
  static bool can_join(const Matrix& above, const Matrix& below) {
    if (above.dtype != below.dtype) return false;
    if (is_quantized(above.dtype)) return above.stored.shape[0] % kBandRows == 0;
    return above.layout().bytes() % 4 == 0;
  }

  Operand join(std::span<const Matrix> matrices, int64_t rows,
               std::vector<Transfer>& transfers) const {
    Operand joined = alloc(matrices[0].dtype, {rows, matrices[0].stored.shape[1]});
    for (int64_t row = 0; const auto& [stored, dtype] : matrices) {
      transfers.push_back({stored, joined.slice(0, row, row + stored.shape[0])});
      row += stored.shape[0];
    }
    return joined;
  }

  gpu::Device device_;
};

}  // namespace

std::shared_ptr<const Backend> gpu_backend(const gpu::Device& device, int threads) {
  return std::make_shared<GpuBackend>(device, threads);
}

}  // namespace flashmoon::llm

#include "cpu/travelling_scratch.h"
#include "llm/backend.h"
#include "ops/operand.h"
#include "os/os.h"

namespace flashmoon::llm {
namespace {

using ops::host;

Operand owning(std::shared_ptr<const void> memory, DType dtype, const Shape& shape) {
  Operand operand({}, dtype, shape);
  operand.data.host = std::move(memory);
  return operand;
}

Operand owning(Tensor tensor) {
  const auto held = std::make_shared<Tensor>(std::move(tensor));
  return owning({held, held->bytes().data()}, held->dtype(), held->shape());
}

/// The CPU's kernels, or their oracles.
class HostBackend final : public Backend {
 public:
  HostBackend(int threads, bool is_oracle) : Backend(threads), is_oracle_(is_oracle) {}

  DType activation_type() const override { return is_oracle_ ? DType::f64 : DType::f32; }
  std::optional<int64_t> capacity() const override { return os::usable_memory_bytes(); }

  Operand alloc(DType dtype, const Shape& shape) const override {
    return owning(Tensor(dtype, shape));
  }

  ops::Weight place(std::span<const Matrix> matrices,
                    std::vector<Transfer>& transfers) const override {
    ops::Weight weight;
    for (const auto& [stored, dtype] : matrices) {
      const bool is_as_stored = stored.is_plain() && dtype == stored.dtype;
      if (const std::byte* mapped = is_as_stored ? stored.file->data() : nullptr) {
        weight.push_back(owning({stored.file, mapped + stored.offset}, stored.dtype, stored.shape));
      } else {
        Tensor copy(dtype, stored.shape);
        os::prefer_huge_pages(copy.bytes());
        weight.push_back(owning(std::move(copy)));
        transfers.push_back({stored, weight.back()});
      }
      weight.back().data.read_only = true;
    }
    return weight;
  }

  void write(const Operand& to, const TensorView& from) const override {
    flashmoon::copy(host(to), from);
  }
  void copy(const Operand& to, const Operand& from) const override { write(to, host(from)); }

  PendingRead start_read(const Operand& from) const override {
    return [now = owning(convert(host(from), from.dtype))]() -> Async<Tensor> {
      co_return convert(host(now), now.dtype);
    };
  }

  Program compile(std::vector<Step> steps, gpu::ScratchMemory& /*scratch*/) const override {
    return {std::move(steps), {}};
  }

  void run(const Program& program) const override {
    const cpu::TravellingScratch::Loan loan(scratch_);
    for (const Step& step : program.steps) {
      is_oracle_ ? ops::run_any_reference(step.op) : ops::run_any(step.op, threads());
    }
  }

  Async<> sync() const override { co_return; }

 private:
  bool is_oracle_;
  mutable cpu::TravellingScratch scratch_;
};

}  // namespace

std::shared_ptr<const Backend> cpu_backend(int threads) {
  return std::make_shared<HostBackend>(threads, false);
}

std::shared_ptr<const Backend> reference_backend() {
  return std::make_shared<HostBackend>(0, true);
}

}  // namespace flashmoon::llm

// Where a model's tensors live and its steps run: the CPU, the f64 reference, or a GPU.
#pragma once

#include "gpu/launch.h"
#include "llm/checkpoint.h"
#include "ops/any_op.h"

namespace flashmoon::llm {

using ops::Operand;

struct Step {
  std::string name;
  ops::AnyOp op;
};

/// Steps, or on a GPU their dispatches, which fix every pipeline, bind group and scratch buffer.
struct Program {
  std::vector<Step> steps;
  std::vector<gpu::Dispatch> dispatches;
};

/// A stored matrix, and the type that it is to be held in.
struct Matrix {
  StoredTensor stored;
  DType dtype;

  Layout layout() const { return {dtype, stored.shape}; }
};

/// What to do to each value.
using Adjustment = float (*)(float);

/// Stored values on their way to a contiguous operand of their shape.
struct Transfer {
  StoredTensor from;
  Operand to;
  /// Only for f32.
  Adjustment adjust = nullptr;
};

using PendingRead = std::function<Async<Tensor>()>;

/// Work takes effect in the order that it is asked for. Operands own their memory.
class Backend {
 public:
  virtual ~Backend() = default;

  /// f32; f64 for the reference.
  virtual DType activation_type() const { return DType::f32; }
  virtual std::optional<gpu::Device> device() const { return std::nullopt; }

  /// The bytes of memory that it has, where they are known.
  virtual std::optional<int64_t> capacity() const = 0;

  virtual Operand alloc(DType dtype, const Shape& shape) const = 0;
  /// Makes room for matrices of one width, as the rows of one weight. What must still be copied
  /// there is added to `transfers`.
  virtual ops::Weight place(std::span<const Matrix> matrices,
                            std::vector<Transfer>& transfers) const = 0;
  /// These three take contiguous tensors of one dtype and shape.
  virtual void write(const Operand& to, const TensorView& from) const = 0;
  virtual void copy(const Operand& to, const Operand& from) const = 0;
  /// The function waits for the result, and not for any work asked for since.
  virtual PendingRead start_read(const Operand& from) const = 0;

  /// Programs that are given the same `scratch` share that memory.
  virtual Program compile(std::vector<Step> steps, gpu::ScratchMemory& scratch) const = 0;
  virtual void run(const Program& program) const = 0;
  virtual Async<> sync() const = 0;
  /// A host that cannot block gets fast kernels only once it has awaited this.
  virtual Async<> check_fast_kernels() const { co_return; }

  Program compile(std::vector<Step> steps) const {
    gpu::ScratchMemory scratch;
    return compile(std::move(steps), scratch);
  }

  Operand upload(const TensorView& tensor) const {
    Operand copied = alloc(tensor.dtype, tensor.shape);
    write(copied, tensor);
    return copied;
  }

  /// Reads, converts and copies in pieces, so that little of the stored data is ever in memory.
  /// `on_copied` is told the stored bytes of each.
  Async<> fill(std::span<const Transfer> transfers,
               std::function<void(int64_t bytes)> on_copied = {}) const;

  /// For all work on the host.
  int threads() const { return threads_; }

 protected:
  explicit Backend(int threads);

 private:
  int threads_;
};

std::shared_ptr<const Backend> cpu_backend(int threads);
std::shared_ptr<const Backend> reference_backend();
std::shared_ptr<const Backend> gpu_backend(const gpu::Device& device, int threads = 0);

}  // namespace flashmoon::llm

// What the kernels of Linear share.
#pragma once

#include "ops/gpu/kernels.h"

namespace flashmoon::ops {

/// Rows of the weight that fit one binding, and the outputs that they give.
struct LinearPiece {
  gpu::TensorView x{}, weight{}, out{};
  std::optional<gpu::TensorView> gate{}, bias{};
  /// For GEMV: more rows, after the weight's.
  std::optional<gpu::TensorView> tail{};
  bool accumulate = false;
  Activation activation = Activation::silu;

  int64_t tokens() const { return x.shape[0]; }
  int64_t inputs() const { return x.shape[1]; }
  int64_t outputs() const { return out.shape[1]; }
  int64_t weight_rows() const { return gate ? 2 * outputs() : outputs(); }
  double flops() const { return 2 * static_cast<double>(x.elements() * weight_rows()); }

  /// For tiles of this many tokens and rows of the weight and gate.
  int64_t workgroups(int64_t tile_tokens, int64_t tile_weight_rows) const {
    return ceil_div(tokens(), tile_tokens) * ceil_div(weight_rows(), tile_weight_rows);
  }
};

/// In how many parts, a power of two, a summed axis may be. Each is a multiple of `step` long.
int64_t most_splits(int64_t inputs, int64_t step);

/// Adds what product_task.wgsl needs, and appends the launch, with `workgroups` for each split.
/// With several, a second dispatch adds them up.
void append_product(gpu::Plan& plan, gpu::Launch& launch, const LinearPiece& piece,
                    int64_t workgroups, int64_t splits);

void add_linear_inputs(gpu::Launch& launch, const LinearPiece& piece, gpu::Grain grain);

/// GEMM on matrix units, for pieces that all have the same x. False if no tile fits the device.
bool append_matrix_gemm(gpu::Plan& plan, std::span<const LinearPiece> pieces,
                        const std::optional<Norm>& norm, const gpu::MatrixUnits& units);

/// The device's matrix units, if GEMM passes its check on them.
std::optional<gpu::MatrixUnits> matrix_units_for_gemm(const gpu::Device& device);

/// Linear, on these units if there are any.
void append_linear(gpu::Plan& plan, const Linear& op, const std::optional<gpu::MatrixUnits>& units);

}  // namespace flashmoon::ops

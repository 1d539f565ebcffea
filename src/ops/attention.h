// Attention and appending as ops. Their validation, kernels and oracles are those of src/attention.
#pragma once

#include "gpu/launch.h"
#include "ops/any_op.h"

namespace flashmoon::ops {

template <class T>
concept AttentionOp = std::same_as<T, Attend> || std::same_as<T, AppendKv>;

void run_on_cpu(const Attend& op, int threads);
void run_on_cpu(const AppendKv& op, int threads);

void define(const Attend& op);
void define(const AppendKv& op);

void append_kernels(gpu::Plan& plan, const Attend& op);
void append_kernels(gpu::Plan& plan, const AppendKv& op);

std::vector<Operand> written_by(const Attend& op);
std::vector<Operand> written_by(const AppendKv& op);

}  // namespace flashmoon::ops

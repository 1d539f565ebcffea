// All the ops that a model is made of: the public ones, and those below.
#pragma once

#include "flashmoon/attention.h"
#include "flashmoon/kv_cache.h"
#include "ops/in_place.h"
#include "ops/recurrent.h"
#include "ops/sampling.h"

namespace flashmoon::ops {

/// `attention_into`, with any of its options. The backend sets `threads`.
struct Attend {
  Operand out, q, k, v;
  BasicAttentionOptions<Operand, Operand> options{};
};

/// `append_kv`.
struct AppendKv {
  Operand k_cache, v_cache, k, v;
  BasicAppendOptions<Operand, Operand> options{};
};

using AnyOp =
    std::variant<Embed, Linear, RmsNorm, Rope, SiluMultiply, Add, Argmax, Sample, SampleRows,
                 Attend, AppendKv, GatedDelta, AddNormed, NormHeads, Gate, Scale>;

inline AnyOp as_any(const Op& op) {
  return std::visit([](const auto& described) { return AnyOp(described); }, op);
}

/// As `run` and `run_reference`.
void run_any(const AnyOp& op, int threads);
void run_any_reference(const AnyOp& op);

/// The tensors that the op writes.
std::vector<Operand> outputs_of(const AnyOp& op);

}  // namespace flashmoon::ops

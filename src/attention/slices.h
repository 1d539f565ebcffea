// Divides an attention call into independent calls, as for tensors too large for a GPU's binding.
#pragma once

#include <array>

#include "attention/problem.h"

namespace flashmoon::attn {

/// For a call that `is_padded()`.
template <class CallType>
CallType slice_batch(CallType call, Range batch) {
  const auto narrow = [&](auto& view) { view = view.slice(0, batch.begin, batch.end); };
  call.batch = batch.size();
  call.dropout.first_sequence += batch.begin;
  for (auto* view : {&call.q, &call.k, &call.v}) narrow(*view);
  for (auto* view : {&call.mask, &call.q_lengths, &call.kv_lengths, &call.alibi_slopes,
                     &call.k_scales, &call.v_scales}) {
    if (*view) narrow(**view);
  }
  narrow(call.out);
  if (call.lse) narrow(*call.lse);
  return call;
}

template <class CallType>
CallType slice_heads(CallType call, Range heads, Range kv_heads) {
  const auto narrow = [](auto& view, int axis, Range range) {
    view = view.slice(axis, range.begin, range.end);
  };
  call.heads = heads.size();
  call.dropout.first_head += heads.begin;
  call.kv_heads = kv_heads.size();
  narrow(call.q, 1, heads);
  narrow(call.k, 1, kv_heads);
  narrow(call.v, 1, kv_heads);
  narrow(call.out, 1, heads);
  if (call.mask) narrow(*call.mask, 1, heads);
  if (call.sinks) narrow(*call.sinks, 0, heads);
  if (call.lse) narrow(*call.lse, 1, heads);
  if (call.alibi_slopes) narrow(*call.alibi_slopes, 1, heads);
  if (call.k_scales) narrow(*call.k_scales, 1, kv_heads);
  if (call.v_scales) narrow(*call.v_scales, 1, kv_heads);
  return call;
}

bool can_halve_batch(const auto& call) { return call.batch > 1 && call.is_padded(); }
bool can_halve(const auto& call) { return can_halve_batch(call) || call.heads > 1; }

/// Halves the batch, or else the KV heads, or else the query heads.
template <class CallType>
std::array<CallType, 2> halves_of(const CallType& call) {
  if (can_halve_batch(call)) {
    return {slice_batch(call, {0, call.batch / 2}),
            slice_batch(call, {call.batch / 2, call.batch})};
  }
  const int64_t kv_middle = call.kv_heads / 2;
  const int64_t middle = kv_middle > 0 ? kv_middle * call.group() : call.heads / 2;
  return {slice_heads(call, {0, middle}, {0, std::max<int64_t>(kv_middle, 1)}),
          slice_heads(call, {middle, call.heads}, {kv_middle, call.kv_heads})};
}

/// Whether `bytes_of(view)` exceeds `limit` for a tensor of a call that can still be halved.
template <class CallType>
bool needs_halving(const CallType& call, int64_t limit, const auto& bytes_of) {
  bool too_large = false;
  const auto check = [&](const char*, const auto& view) { too_large |= bytes_of(view) > limit; };
  call.for_each_input(check);
  call.for_each_output(check);
  return too_large && can_halve(call);
}

}  // namespace flashmoon::attn

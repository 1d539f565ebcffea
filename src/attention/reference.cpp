// The oracles of attention and of appending.
#include <cmath>

#include "attention/append.h"
#include "attention/definition.h"

namespace flashmoon::reference {
namespace {

void attend_head(const attn::HostCall& call, const Head& head) {
  for (int64_t i = 0; i < head.queries.count; ++i) {
    const Row row = head.row(i);
    const auto address_in = [&](const MutableTensorView& view) {
      return address_of(view, head.queries.entry, head.h, head.queries.first + i);
    };
    auto* const out = static_cast<double*>(address_in(call.out));
    for (int64_t j = 0; j < head.keys.count; ++j) {
      if (row.capped[j] == kHidden) continue;
      for (int64_t d = 0; d < call.value_depth; ++d) {
        out[d] += row.weights[j] * row.factors[j] * head.v[j * call.value_depth + d];
      }
    }
    if (call.lse) store_element(address_in(*call.lse), call.lse->dtype, row.lse);
  }
}

/// Gives every row the log-sum-exp of one that sees no key, which padding then keeps.
void clear_lse(const attn::HostCall& call, const MutableTensorView& lse) {
  for (int64_t index = 0; index < lse.elements(); ++index) {
    const int64_t h = index / call.queries % call.heads;
    store_element(address_of(lse, index / call.queries / call.heads, h, index % call.queries),
                  lse.dtype, blind_row(call, h).lse);
  }
}

/// Stores one row as row `row` of a head of the cache's `entry`.
void store_row(const std::vector<double>& values, const attn::HostAppend::Side& side, int64_t entry,
               int64_t head, int64_t row) {
  const int64_t width = std::ssize(values) / (side.scales ? side.scales->shape[3] : 1);
  double scale = 1;
  for (int64_t d = 0; d < std::ssize(values); ++d) {
    if (side.scales && d % width == 0) {
      double largest = 0;
      for (int64_t i = d; i < d + width; ++i) {
        largest = std::isnan(values[i]) ? values[i] : std::max(largest, std::abs(values[i]));
      }
      void* const address = address_of(*side.scales, entry, head, row, d / width);
      store_element(address, side.scales->dtype, largest / 127);
      scale = load_element(address, side.scales->dtype);
    }
    const double level =
        scale == 0 ? 0 : std::clamp(std::nearbyint(values[d] / scale), -127.0, 127.0);
    store_element(address_of(side.cache, entry, head, row, d), side.cache.dtype,
                  side.scales ? level : values[d]);
  }
}

}  // namespace

Tensor attention(const TensorView& q, const TensorView& k, const TensorView& v,
                 const AttentionOptions& options) {
  Tensor out(DType::f64, attn::output_shape(q, k, v));
  const attn::HostCall call = attn::validate_on_host(out, q, k, v, options, attn::Method::oracle);
  if (call.out.elements() == 0) return out;
  if (call.lse) clear_lse(call, *call.lse);
  for (int64_t b = 0; b < call.batch; ++b) {
    for (int64_t h = 0; h < call.heads; ++h) attend_head(call, {call, options, b, h});
  }
  return out;
}

void append_kv(const MutableTensorView& k_cache, const MutableTensorView& v_cache,
               const TensorView& k, const TensorView& v, const AppendOptions& options) {
  const attn::HostAppend call =
      attn::validate_append_on_host(k_cache, v_cache, k, v, options, attn::Method::oracle);
  if (k.elements() == 0) return;
  for (const attn::HostAppend::Side& side : call.sides) {
    std::vector<double> values(side.rows.shape[3]);
    for (int64_t b = 0; b < call.size.sequences; ++b) {
      const Span added = span_of(call.q_offsets, call.q_lengths, k.shape[2], b);
      const Span keys = span_of(call.kv_offsets, call.kv_lengths, call.size.keys, b);
      for (int64_t i = 0; i < added.count; ++i) {
        const auto [entry, row] = place_of(call, k_cache, keys, b, i + keys.count - added.count);
        for (int64_t head = 0; head < k.shape[1]; ++head) {
          for (int64_t d = 0; double& value : values) {
            value = element(side.rows, added.entry, head, added.first + i, d++);
          }
          store_row(values, side, entry, head, row);
        }
      }
    }
  }
}

}  // namespace flashmoon::reference

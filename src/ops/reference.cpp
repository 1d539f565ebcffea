// The oracles: each op's definition, a row at a time, in f64.
#include "ops/reference.h"

#include <numbers>

#include "core/element.h"
#include "core/message.h"
#include "cpu/parallel.h"
#include "ops/attention.h"
#include "ops/check.h"
#include "ops/quantize.h"

namespace flashmoon::ops {
namespace {

Row weight_row(const Weight& weight, int64_t index) {
  const auto [part, row] = find_row(weight, index);
  if (!is_quantized(part.dtype)) return read(row_view(part, row));
  std::vector<float> values(part.shape[1]);
  dequantize_row(part, row, values.data());
  return {values.begin(), values.end()};
}

using ops::define;

double activated(double x, Activation activation) {
  if (activation == Activation::silu) return silu(x);
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

Row rotated(const Row& x, const Row& rotation) {
  const std::size_t half = x.size() / 2;
  Row out(x.size());
  for (std::size_t i = 0; i < half; ++i) {
    out[i] = x[i] * rotation[i] - x[half + i] * rotation[half + i];
    out[half + i] = x[half + i] * rotation[i] + x[i] * rotation[half + i];
  }
  return out;
}

void define(const Embed& op) {
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    write(row_view(op.out, t), weight_row(op.table, integer(op.tokens, position_of(op, t))));
  }
}

void define(const Linear& op) {
  std::vector<Row> inputs(op.x.shape[0]);
  for (int64_t t = 0; t < op.x.shape[0]; ++t) inputs[t] = normed(read(row_view(op.x, t)), op.norm);
  const Row bias = op.bias ? read(row_view(*op.bias)) : Row(op.out.shape[1]);
  cpu::parallel_for(cpu::resolve_threads(0), op.out.shape[1], [&](int64_t n) {
    const Row weight = weight_row(op.weight, n);
    const Row gate = op.gate.empty() ? Row() : weight_row(op.gate, n);
    for (int64_t t = 0; t < op.x.shape[0]; ++t) {
      void* out = address_of(host(op.out), t, n);
      double y = dot(inputs[t], weight) + bias[n];
      if (!gate.empty()) y *= activated(dot(inputs[t], gate), op.activation);
      if (op.accumulate) y += load_element(out, op.out.dtype);
      store_element(out, op.out.dtype, y);
    }
  });
}

void define(const RmsNorm& op) {
  for (int64_t t = 0; t < op.x.shape[0]; ++t) {
    Row x = read(row_view(op.x, t));
    if (op.residual) {
      x = combined(x, read(row_view(*op.residual, t)), std::plus());
      write(row_view(*op.residual, t), x);
    }
    write(row_view(op.out, t), normed(x, op.norm));
  }
}

void define(const Rope& op) {
  const int64_t heads = op.out.shape[1];
  const int64_t kv_heads = op.cache ? op.cache->keys.shape[0] : 0;
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    const Row rotation = read(row_view(op.rotations, position_of(op, t)));
    const auto head = [&](int64_t h) { return read(row_view(op.x, t, h)); };
    for (int64_t h = 0; h < heads; ++h) {
      write(row_view(op.out, t, h), rotated(normed(head(h), op.norm), rotation));
    }
    for (int64_t h = 0; h < kv_heads; ++h) {
      write(row_view(op.cache->keys, h, cache_row_of(op, t)),
            rotated(normed(head(heads + h), op.cache->key_norm), rotation));
      write(row_view(op.cache->values, h, cache_row_of(op, t)), head(heads + kv_heads + h));
    }
  }
}

void define(const AddNormed& op) {
  const double factor = op.factor ? read(row_view(*op.factor)).front() : 1;
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    const Row added = normed(read(row_view(op.x, t)), op.norm);
    write(row_view(op.out, t),
          scaled(combined(read(row_view(op.out, t)), added, std::plus()), factor));
  }
}

void define(const NormHeads& op) {
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    for (int64_t h = 0; h < op.out.shape[1]; ++h) {
      write(row_view(op.out, t, h), with_unit_rms(read(row_view(op.out, t, h)), op.epsilon));
    }
  }
}

void define(const Gate& op) {
  const auto apply = [&](double out, double gate) {
    if (op.curve == Gate::Curve::sigmoid) return out / (1 + std::exp(-gate));
    return out * activated(gate, Activation::gelu_tanh);
  };
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    write(row_view(op.out, t),
          combined(read(row_view(op.out, t)), read(row_view(op.gate, t)), apply));
  }
}

void define(const Scale& op) {
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    Row row = scaled(read(row_view(op.out, t)), op.factor);
    for (double& value : row) value = op.cap ? *op.cap * std::tanh(value / *op.cap) : value;
    write(row_view(op.out, t), row);
  }
}

void define(const SiluMultiply& op) {
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    write(row_view(op.out, t),
          combined(read(row_view(op.gate, t)), read(row_view(op.up, t)), gated));
  }
}

void define(const Add& op) {
  for (int64_t t = 0; t < op.out.shape[0]; ++t) {
    write(row_view(op.out, t),
          combined(read(row_view(op.out, t)), read(row_view(op.x, t)), std::plus()));
  }
}

void define(const Sample& op) {
  run_as_rows(op, [](const SampleRows& rows) { define(rows); });
}

void define(const Argmax& op) { define(as_sample(op)); }

}  // namespace

void run_any_reference(const AnyOp& op) {
  check_on_host(op, true);
  std::visit([](const auto& described) { define(described); }, op);
}

void run_reference(const Op& op) { run_any_reference(as_any(op)); }

}  // namespace flashmoon::ops

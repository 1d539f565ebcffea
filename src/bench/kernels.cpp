#include "bench/kernels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "core/element.h"
#include "core/message.h"
#include "core/quantized.h"
#include "ops/check.h"

namespace flashmoon::bench {
namespace {

using llm::Backend;
using ops::Operand;

Operand normal(const Backend& on, const Shape& shape, int seed, DType dtype = DType::f32) {
  return on.upload(random_tensor(dtype, shape, seed));
}

/// The type of whatever goes with a weight of this one, and is not quantized.
DType floats_for(DType dtype) { return is_quantized(dtype) ? DType::bf16 : dtype; }

/// Scaled so that its products with unit-normal rows are unit-normal.
ops::Weight weight(const Backend& on, DType dtype, const Shape& shape, int seed) {
  const float deviation = 1 / std::sqrt(static_cast<float>(shape[1]));
  const llm::Matrix matrix{random_stored(floats_for(dtype), shape, seed, deviation), dtype};
  std::vector<llm::Transfer> transfers;
  ops::Weight placed = on.place({&matrix, 1}, transfers);
  Tensor whole =
      is_quantized(dtype) ? random_quantized(dtype, shape, seed, deviation) : Tensor(dtype, shape);
  if (!is_quantized(dtype)) matrix.stored.file->read(matrix.stored.offset, whole.bytes()).get();
  for (int64_t row = 0; const auto& [from, to, adjust] : transfers) {
    on.write(to, whole.view().slice(0, row, row + to.shape[0]));
    row += to.shape[0];
  }
  return placed;
}

Operand integers(const Backend& on, const std::vector<std::int32_t>& values) {
  return on.upload({values.data(), {std::ssize(values)}});
}

/// Ids from all over the vocabulary, the last among them.
std::vector<std::int32_t> some_tokens(int64_t count, int64_t vocabulary) {
  std::vector<std::int32_t> tokens(count);
  for (int64_t i = 0; i < count; ++i) {
    tokens[i] = static_cast<std::int32_t>(vocabulary - 1 - (count - 1 - i) * 7919 % vocabulary);
  }
  return tokens;
}

double bytes_of(int64_t elements, DType dtype = DType::f32) {
  const Layout tile(dtype, {kBandRows, is_quantized(dtype) ? packing_of(dtype).span_width() : 1});
  return static_cast<double>(elements * tile.bytes()) / static_cast<double>(tile.elements());
}

}  // namespace

Tensor random_quantized(DType dtype, const Shape& shape, int seed, float deviation) {
  const Packing packing = packing_of(dtype);
  Tensor matrix(dtype, shape);
  std::mt19937 engine(seed);
  const auto set = [&](std::size_t at, std::uint32_t bits, int bytes) {
    std::memcpy(&matrix.bytes()[at], &bits, bytes);
  };
  for (std::size_t at = 0; at < matrix.bytes().size(); at += 4) set(at, engine(), 4);

  // Codes and factors are spread evenly over their ranges.
  const float range =
      packing.levels == Levels::listed ? 256 : static_cast<float>(1 << packing.bits);
  const float scale = deviation / (0.3F * range * (packing.has_factors() ? 74.0F : 1.0F));
  const std::size_t blocks = ceil_div(shape[0], kBandRows) * shape[1] / kBlockWidth;
  for (std::size_t block = 0; block < blocks; ++block) {
    for (std::size_t row = 0; row < kBandRows; ++row) {
      const std::uint32_t dice = engine();
      if (packing.has_factors() && packing.has_offset()) {
        set(packing.factors_at(block, row), (dice & 0x1f1f) + 0x3838, 2);
      }
      if (block % packing.span_tiles != 0) continue;
      const float own =
          scale * (0.75F + static_cast<float>(dice >> 24) / 512) * (dice & 0x10000 ? 1.0F : -1.0F);
      std::byte* head = &matrix.bytes()[packing.head_at(block, row)];
      store_element(head, DType::f16, own);
      if (packing.has_offset()) store_element(head + 2, DType::f16, -0.45F * range * own);
    }
  }
  return matrix;
}

KernelCase linear_case(const LinearShape& s) {
  const int64_t weights = (s.gate ? 2 : 1) * s.outputs * s.inputs;
  return {
      concat(s.tokens == 1 ? "gemv " : concat("gemm ", s.tokens, " x "), s.outputs, " x ", s.inputs,
             " ", s.dtype, s.norm ? " +norm" : "", s.bias ? " +bias" : "", s.gate ? " +gate" : "",
             s.gate_dtype ? concat(" of ", *s.gate_dtype) : "",
             s.activation == ops::Activation::silu ? "" : " +gelu", s.accumulate ? " +add" : ""),
      [s](const Backend& on) {
        ops::Linear op{normal(on, {s.tokens, s.outputs}, 1), normal(on, {s.tokens, s.inputs}, 2),
                       weight(on, s.dtype, {s.outputs, s.inputs}, 3)};
        if (s.bias) op.bias = normal(on, {s.outputs}, 4, floats_for(s.dtype));
        if (s.norm) op.norm = {normal(on, {s.inputs}, 5, floats_for(s.dtype)), 1e-3};
        if (s.gate) op.gate = weight(on, s.gate_dtype.value_or(s.dtype), {s.outputs, s.inputs}, 6);
        op.accumulate = s.accumulate;
        op.precision = s.precision;
        op.activation = s.activation;
        return op;
      },
      bytes_of(weights, s.dtype) + bytes_of(s.tokens * (s.inputs + s.outputs)),
      s.tokens == 1 ? 0 : 2 * static_cast<double>(s.tokens * weights),
      is_quantized(s.dtype) || s.gate_dtype ? kRoundedInputTolerance : kKernelTolerance,
      s.precision};
}

KernelCase rope_case(const RopeShape& s) {
  return {concat("rope ", s.tokens, " x ", s.heads, " x ", s.depth, s.norm ? " +norm" : "",
                 s.kv_heads > 0 ? concat(" +", s.cache, " cache") : ""),
          [s](const Backend& on) {
            const int64_t positions = s.tokens + 9;
            std::vector<double> frequencies(s.depth / 2);
            for (double next = 1; double& frequency : frequencies) frequency = next *= 0.9;
            const auto norm = [&](int seed) {
              return s.norm ? std::optional(ops::Norm{normal(on, {s.depth}, seed, DType::bf16)})
                            : std::nullopt;
            };
            ops::Rope op{normal(on, {s.tokens, s.heads, s.depth}, 1),
                         normal(on, {s.tokens, s.heads + 2 * s.kv_heads, s.depth}, 2),
                         on.upload(ops::rotation_table(frequencies, positions)),
                         integers(on, {static_cast<std::int32_t>(positions - 2)}), norm(3)};
            const Shape cache{s.kv_heads, positions, s.depth};
            if (s.kv_heads > 0)
              op.cache = {{normal(on, cache, 4, s.cache), normal(on, cache, 5, s.cache), norm(6)}};
            return op;
          },
          bytes_of(s.tokens * s.depth * 2 * (s.heads + s.kv_heads)) +
              bytes_of(s.tokens * s.depth * 2 * s.kv_heads, s.cache)};
}

ops::GatedDelta random_delta(const Backend& on, const DeltaShape& s, int64_t spare) {
  const int64_t sequences = std::ssize(s.lengths);
  const int64_t rows = std::reduce(s.lengths.begin(), s.lengths.end());
  // The offsets, the loads and the saves.
  std::vector<std::int32_t> words(2 * sequences + 1 + rows, -1);
  words[0] = 0;
  for (int b = 0; b < sequences; ++b) {
    words[b + 1] = words[b] + s.lengths[b];
    words[sequences + 1 + b] = b;
    if (s.lengths[b] > 0) words[2 * sequences + words[b + 1]] = b;
  }
  Tensor decay = random_tensor(DType::f32, {2, s.value_heads}, 1);
  for (int h = 0; h < s.value_heads; ++h) {
    decay.values<float>()[h] = -s.rate / static_cast<float>(std::pow(3, h % 8));
  }

  const auto cutter = [](const Operand& whole) {
    return [whole, end = int64_t{0}](int64_t size) mutable {
      end += size;
      return whole.slice(whole.shape.rank() - 1, end - size, end);
    };
  };
  const int64_t width = s.value_heads * s.value_depth;
  const int64_t channels = 2 * s.key_heads * s.key_depth + width;
  auto columns = cutter(normal(on, {rows, channels + width + 2 * s.value_heads}, 2));
  auto indices = cutter(integers(on, words));
  ops::GatedDelta op{normal(on, {rows, width}, 3),
                     columns(channels),
                     columns(width),
                     columns(s.value_heads),
                     columns(s.value_heads),
                     normal(on, {s.taps, channels}, 4),
                     on.upload(decay),
                     {normal(on, {s.value_depth}, 5, DType::bf16)},
                     normal(on, {sequences + spare, s.value_heads, s.value_depth * s.key_depth}, 6),
                     normal(on, {sequences + spare, s.taps - 1, channels}, 7),
                     {indices(sequences + 1), indices(sequences), indices(rows)},
                     s.key_heads,
                     s.tiled_heads};
  if (std::ranges::count(s.lengths, 1) == sequences) op.rows.offsets.reset();
  return op;
}

KernelCase delta_case(const DeltaShape& s) {
  const int64_t sequences = std::ssize(s.lengths);
  const int64_t rows = std::reduce(s.lengths.begin(), s.lengths.end());
  const int64_t width = s.value_heads * s.value_depth;
  const int64_t state = width * s.key_depth;
  return {concat("gated delta ", rows, " in ", sequences, " x ", s.value_heads, " x ",
                 s.value_depth, " x ", s.key_depth),
          [s](const Backend& on) { return random_delta(on, s); },
          bytes_of(2 * sequences * state + rows * (2 * s.key_heads * s.key_depth + 3 * width)),
          rows == sequences ? 0 : 6 * static_cast<double>(rows * state)};
}

KernelCase embed_case(int64_t tokens, int64_t vocabulary, int64_t width, DType dtype) {
  return {concat("embed ", tokens, " of ", vocabulary, " x ", width, " ", dtype),
          [=](const Backend& on) {
            return ops::Embed{normal(on, {tokens, width}, 1),
                              weight(on, dtype, {vocabulary, width}, 2),
                              integers(on, some_tokens(tokens + 3, vocabulary)),
                              integers(on, {static_cast<std::int32_t>(tokens + 3)})};
          },
          bytes_of(tokens * width) + bytes_of(tokens * width, dtype)};
}

KernelCase rms_norm_case(int64_t tokens, int64_t width, bool residual) {
  return {concat("rms norm ", tokens, " x ", width, residual ? " +add" : ""),
          [=](const Backend& on) {
            ops::RmsNorm op{normal(on, {tokens, width}, 1),
                            normal(on, {tokens, width}, 2),
                            {normal(on, {width}, 3, DType::bf16), 1e-3}};
            if (residual) op.residual = normal(on, {tokens, width}, 4);
            return op;
          },
          bytes_of((residual ? 4 : 2) * tokens * width)};
}

KernelCase silu_multiply_case(int64_t tokens, int64_t width) {
  const Shape shape{tokens, width};
  return {concat("silu multiply ", tokens, " x ", width),
          [=](const Backend& on) {
            return ops::SiluMultiply{normal(on, shape, 1), normal(on, shape, 2),
                                     normal(on, shape, 3)};
          },
          bytes_of(3 * tokens * width)};
}

KernelCase add_case(int64_t tokens, int64_t width) {
  const Shape shape{tokens, width};
  return {concat("add ", tokens, " x ", width),
          [=](const Backend& on) { return ops::Add{normal(on, shape, 1), normal(on, shape, 2)}; },
          bytes_of(3 * tokens * width)};
}

KernelCase add_normed_case(int64_t tokens, int64_t width) {
  const Shape shape{tokens, width};
  return {concat("add normed ", tokens, " x ", width),
          [=](const Backend& on) {
            return ops::AddNormed{normal(on, shape, 1),
                                  normal(on, shape, 2),
                                  {normal(on, {width}, 3)},
                                  normal(on, {1}, 4)};
          },
          bytes_of(3 * tokens * width)};
}

KernelCase norm_heads_case(int64_t tokens, int64_t heads, int64_t depth) {
  return {concat("norm heads ", tokens, " x ", heads, " x ", depth),
          [=](const Backend& on) { return ops::NormHeads{normal(on, {tokens, heads, depth}, 1)}; },
          bytes_of(2 * tokens * heads * depth)};
}

KernelCase gate_case(int64_t tokens, int64_t width, ops::Gate::Curve curve) {
  const Shape shape{tokens, width};
  return {concat(curve == ops::Gate::Curve::sigmoid ? "sigmoid" : "gelu", " gate ", tokens, " x ",
                 width),
          [=](const Backend& on) {
            return ops::Gate{normal(on, shape, 1), normal(on, shape, 2), curve};
          },
          bytes_of(3 * tokens * width)};
}

KernelCase scale_case(int64_t tokens, int64_t width, std::optional<double> cap) {
  return {concat("scale ", tokens, " x ", width, cap ? " +cap" : ""),
          [=](const Backend& on) { return ops::Scale{normal(on, {tokens, width}, 1), 3, cap}; },
          bytes_of(2 * tokens * width)};
}

KernelCase argmax_case(int64_t vocabulary) {
  return {concat("argmax ", vocabulary),
          [=](const Backend& on) {
            return ops::Argmax{integers(on, {-1}), normal(on, {vocabulary}, 1)};
          },
          bytes_of(vocabulary)};
}

KernelCase sample_case(int64_t vocabulary, const ops::Sampling& sampling) {
  return {concat("sample ", vocabulary, " T ", sampling.temperature, " k ", sampling.top_k, " p ",
                 sampling.top_p, sampling.repetition_penalty != 1 ? " +penalty" : ""),
          [=](const Backend& on) {
            const Tensor logits = random_tensor(DType::f32, {vocabulary}, sampling.seed, 3);
            // The likeliest token has been seen, twice, so that the penalty matters.
            std::vector<std::int32_t> tokens = some_tokens(200, vocabulary);
            const auto values = logits.values<float>();
            tokens[5] = tokens[9] =
                static_cast<std::int32_t>(std::ranges::max_element(values) - values.begin());
            return ops::Sample{integers(on, tokens), on.upload(logits), sampling,
                               integers(on, {150}), normal(on, {1}, 2)};
          },
          bytes_of(vocabulary)};
}

std::vector<KernelCase> kernel_suite(Precision precision) {
  constexpr int64_t kVocabulary = 151936;
  std::vector<KernelCase> suite{linear_case({1, kVocabulary, 1024})};
  for (const int64_t tokens : {1, 512}) {
    const auto add = [&](LinearShape shape) {
      shape.tokens = tokens;
      shape.precision = precision;
      suite.push_back(linear_case(shape));
    };
    add({.outputs = 4096, .inputs = 1024, .norm = true});
    add({.outputs = 3072, .inputs = 1024, .norm = true, .gate = true});
    add({.outputs = 1024, .inputs = 3072, .accumulate = true});
    add({.outputs = 2048, .inputs = 1024, .dtype = DType::f16, .bias = true});
    add({.outputs = 2048, .inputs = 1024, .dtype = DType::f32});
    for (const DType dtype : {DType::q8, DType::q4, kQ4_K, kQ6_K}) {
      add({.outputs = 4096, .inputs = 1024, .dtype = dtype, .norm = true});
    }
  }
  suite.insert(
      suite.end(),
      {rms_norm_case(512, 1024, false), rms_norm_case(512, 1024, true), rope_case({512, 16, 128}),
       rope_case({512, 16, 128, 8, true}), silu_multiply_case(512, 3072), add_case(512, 1024),
       add_normed_case(512, 1024), norm_heads_case(512, 8, 128),
       gate_case(512, 2048, ops::Gate::Curve::sigmoid), scale_case(1, kVocabulary, 30),
       embed_case(512, 2048, 1024, DType::bf16), argmax_case(kVocabulary),
       sample_case(kVocabulary, {0.6, 20, 0.95}), sample_case(kVocabulary, {1, 0, 0.9, 1.2}),
       delta_case({{1}}), delta_case({{512}})});
  return suite;
}

std::shared_ptr<const Backend> backend_for(const Target& target, int threads) {
  return target ? llm::gpu_backend(*target, threads) : llm::cpu_backend(threads);
}

Async<double> kernel_error(const KernelCase& kernel, const Backend& backend) {
  const auto outputs_on = [&](const Backend& on) -> Async<std::vector<Tensor>> {
    const ops::AnyOp op = kernel.make(on);
    on.run(on.compile({{kernel.name, op}}));
    std::vector<Tensor> outputs;
    for (const Operand& output : ops::outputs_of(op)) {
      const llm::PendingRead read = on.start_read(output);
      outputs.push_back(co_await read());
    }
    co_return outputs;
  };
  if (kernel.precision == Precision::fast) co_await backend.check_fast_kernels();
  const std::vector<Tensor> actual = co_await outputs_on(backend);
  const std::vector<Tensor> expected = outputs_on(*llm::reference_backend()).get();
  double worst = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const DType dtype = actual[i].dtype();
    const double largest =
        dtype == DType::i32 ? 0 : max_error(expected[i], Tensor(dtype, expected[i].shape()));
    worst = std::max(worst,
                     max_error(actual[i], expected[i], last_place(dtype)) / std::max(largest, 1.0));
  }
  co_return worst;
}

Async<double> kernel_milliseconds(const KernelCase& kernel, const Backend& backend) {
  const int copies =
      static_cast<int>(std::clamp(150e6 / kernel.bytes, 1.0, kernel.flops > 0 ? 1.0 : 40));
  std::vector<llm::Step> steps;
  steps.reserve(copies);
  for (int copy = 0; copy < copies; ++copy) steps.push_back({kernel.name, kernel.make(backend)});
  const llm::Program program = backend.compile(std::move(steps));
  if (const std::optional<gpu::Device> device = backend.device()) {
    co_return co_await median_milliseconds(*device, program.dispatches) / copies;
  }
  co_return median_milliseconds([&] { backend.run(program); }) / copies;
}

}  // namespace flashmoon::bench

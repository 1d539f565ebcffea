#include "bench/attention.h"

#include <random>

#include "bench/naive.h"
#include "core/message.h"
#include "gpu/waiting.h"

namespace flashmoon::bench {
namespace {

constexpr int kSampledRows = 16;

/// The oracle's result for one query. The call has no window on the left.
Tensor expected_row(const attn::HostCall& call, const attn::Sequence& sequence, int64_t head,
                    int64_t query) {
  const auto one = [](const TensorView& view, int axis, int64_t index) {
    return view.slice(axis, index, index + 1);
  };
  const Range keys = call.visible_keys(query, sequence);
  const int64_t row = sequence.first_query + query;
  const auto of_cache = [&](const TensorView& view) {
    const attn::KeyRun run{keys, sequence.kv_entry, sequence.first_key};
    return one(call.page_table ? view : run.in(view), 1, head / call.group());
  };
  AttentionOptions options{.kv_lengths = TensorView(&keys.end, {1})};
  if (call.page_table) options.page_table = one(*call.page_table, 0, sequence.index);
  if (call.k_scales) options.k_scales = of_cache(*call.k_scales);
  if (call.v_scales) options.v_scales = of_cache(*call.v_scales);
  if (call.mask) {
    options.mask = one(one(one(*call.mask, 0, sequence.index), 1, head), 2, row)
                       .slice(3, sequence.first_key, sequence.first_key + keys.end);
  }
  return reference::attention(one(one(one(call.q, 0, sequence.q_entry), 1, head), 2, row),
                              of_cache(call.k), of_cache(call.v), options);
}

double flops_of(const attn::HostCall& call) {
  double flops = 0;
  for (int64_t index = 0; index < call.batch; ++index) {
    const attn::Sequence sequence = attn::sequence_at(call, index);
    attn::Problem one = call;
    std::tie(one.batch, one.queries, one.keys) = std::tuple(1, sequence.queries, sequence.keys);
    flops += one.flops();
  }
  return flops;
}

/// Compares the first row, the last, and some between.
double sampled_error(const attn::HostCall& call, const TensorView& out, std::string_view name) {
  std::mt19937_64 engine(call.q.elements());
  double worst = 0;
  for (int sample = 0; sample < kSampledRows; ++sample) {
    const auto draw = [&](int64_t count) {
      return sample < 2 ? sample * (count - 1) : static_cast<int64_t>(engine() % count);
    };
    const attn::Sequence sequence = attn::sequence_at(call, draw(call.batch));
    const int64_t head = draw(call.heads);
    const int64_t query = draw(sequence.queries);
    const attn::KeyRun row{{0, 1}, sequence.q_entry, sequence.first_query + query};
    worst = std::max(worst, max_error(row.in(out).slice(1, head, head + 1),
                                      expected_row(call, sequence, head, query)));
  }
  const bool is_exact = out.dtype == DType::f32 && call.precision == Precision::exact;
  require(worst < (is_exact ? 1e-4 : 0.04), name, " attention differs from the oracle by ", worst);
  return worst;
}

AttentionResult measure_on_cpu(const attn::HostCall& call, const AttentionOptions& options,
                               bool naive) {
  const auto measure = [&](std::string_view name, const auto& once) {
    std::ranges::fill(
        std::span(static_cast<std::byte*>(call.out.data), byte_extent(call.out).size()),
        std::byte{0xff});
    const double milliseconds = median_milliseconds(once);
    return Measurement{milliseconds, sampled_error(call, call.out, name)};
  };
  AttentionResult result{
      flops_of(call),
      measure("flash", [&] { attention_into(call.out, call.q, call.k, call.v, options); }),
      {}};
  if (naive) result.naive = measure("naive", [&] { naive_attention(call); });
  return result;
}

Async<AttentionResult> measure_on_gpu(const gpu::Device& device, const attn::HostCall& host,
                                      bool naive) {
  const auto upload = [&](const std::optional<TensorView>& view) -> std::optional<gpu::TensorView> {
    if (!view) return std::nullopt;
    return broadcast(device.upload(without_repeats(*view)), view->shape);
  };
  attn::ResidentCall call{
      host, {}, device.upload(host.q), device.upload(host.k), device.upload(host.v), {}};
  call.q_offsets = upload(host.q_offsets);
  call.kv_offsets = upload(host.kv_offsets);
  call.page_table = upload(host.page_table);
  call.mask = upload(host.mask);
  call.k_scales = upload(host.k_scales);
  call.v_scales = upload(host.v_scales);
  if (attn::could_use_matrix_units(device, call)) co_await attn::check_matrix_units(device);
  const auto measure = [&](bool flash) -> Async<Measurement> {
    call.out = device.alloc(host.out.dtype, host.out.shape);
    gpu::Plan plan{device};
    if (flash) {
      attn::append_attention(plan, call);
    } else {
      plan.dispatches = prepare_naive_attention(device, call);
    }
    const double milliseconds = co_await median_milliseconds(device, plan.dispatches);
    const Tensor out = co_await gpu::download(device, call.out);
    co_return Measurement{milliseconds, sampled_error(host, out, flash ? "flash" : "naive")};
  };
  AttentionResult result;
  result.flops = flops_of(host);
  result.flash = co_await measure(true);
  if (naive) result.naive = co_await measure(false);
  co_return result;
}

}  // namespace

Inputs random_inputs(const Scenario& s, DType dtype) {
  return {random_tensor(dtype, {s.batch, s.heads, s.queries, s.depth}, 1),
          random_tensor(dtype, {s.batch, s.kv_heads, s.keys, s.depth}, 2),
          random_tensor(dtype, {s.batch, s.kv_heads, s.keys, s.value_depth}, 3)};
}

std::vector<Scenario> attention_suite(const Target& target) {
  std::vector<Scenario> suite{
      {"chat prompt", 1, 8, 8, 256, 256, 64, 64},
      {"long prefill", 1, 8, 8, 2048, 2048, 64, 64},
      {"decode", 1, 8, 8, 1, 2048, 64, 64},
      {"GQA decode", 1, 8, 2, 1, 4096, 64, 64},
      {"MQA decode", 1, 8, 1, 1, 4096, 64, 64},
      {"batched prefill", 4, 8, 8, 256, 256, 64, 64},
      {"cached prefix", 1, 8, 8, 64, 1024, 64, 64},
      {"wide heads", 1, 8, 8, 1024, 1024, 128, 128},
      {"odd dims", 1, 4, 2, 512, 512, 80, 96},
      {"single head", 1, 1, 1, 4096, 4096, 64, 64, false},
  };
  if (target && target->info().kind != gpu::AdapterKind::software) {
    suite.push_back({"Qwen prefill", 1, 16, 8, 4096, 4096, 128, 128});
    suite.push_back({"saturating", 4, 32, 32, 4096, 4096, 64, 64, false});
    suite.push_back({"long decode", 1, 32, 8, 1, 32768, 128, 128});
  }
  return suite;
}

std::vector<Scenario> attention_sweep(Sweep sweep) {
  std::vector<Scenario> scenarios;
  if (sweep == Sweep::length) {
    for (int64_t length = 128; length <= 4096; length *= 2) {
      scenarios.push_back({concat("length ", length), 1, 8, 8, length, length, 64, 64});
    }
  } else if (sweep == Sweep::head) {
    for (const int64_t depth : {16, 32, 64, 96, 128, 256}) {
      scenarios.push_back({concat("head size ", depth), 1, 8, 8, 1024, 1024, depth, depth});
    }
  } else {
    for (const int rows : {32, 64, 128, 256}) {
      for (const int keys : {32, 64, 128}) {
        scenarios.push_back(
            {concat("tile ", rows, " x ", keys), 1, 8, 8, 1024, 1024, 64, 64, true, rows, keys});
      }
    }
  }
  return scenarios;
}

Async<AttentionResult> measure_attention(const Scenario& scenario, const Settings& settings) {
  const auto [q, k, v] = random_inputs(scenario, settings.dtype);
  const AttentionOptions options{.causal = scenario.causal,
                                 .block_rows = scenario.block_rows,
                                 .block_cols = scenario.block_cols};
  co_return co_await measure_call(q, k, v, options, settings);
}

Async<AttentionResult> measure_call(TensorView q, TensorView k, TensorView v,
                                    AttentionOptions options, const Settings& settings) {
  Tensor out(q.dtype, attn::output_shape(q, k, v));
  options.threads = settings.threads;
  options.precision = settings.precision;
  const attn::HostCall call = attn::validate_on_host(out, q, k, v, options);
  const bool naive = settings.naive && settings.dtype == DType::f32;
  if (!settings.target) co_return measure_on_cpu(call, options, naive);
  co_return co_await measure_on_gpu(*settings.target, call, naive);
}

}  // namespace flashmoon::bench

#include "bench/layouts.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <random>

#include "core/message.h"
#include "flashmoon/kv_cache.h"

namespace flashmoon::bench {
namespace {

using Mask = LayoutCase::Mask;

void add_packed(std::vector<LayoutCase>& suite) {
  std::vector<std::int32_t> lengths(64);
  std::mt19937 engine(1);
  std::ranges::generate(lengths, [&] { return static_cast<std::int32_t>(16 + engine() % 2033); });
  const int64_t total = std::reduce(lengths.begin(), lengths.end());
  suite.push_back({{"equal lengths", 64, 8, 8, 1024, 1024, 64, 64}});
  suite.push_back({{"packed", 1, 8, 8, total, total, 64, 64}, "equal lengths", lengths});
}

void add_caches(std::vector<LayoutCase>& suite) {
  const auto decode = [](std::string name) {
    return Scenario{std::move(name), 1, 32, 8, 1, 32768, 128, 128};
  };
  const std::string plain = "long decode";
  suite.push_back({decode(plain)});
  suite.push_back({.scenario = decode("pages of 64"), .baseline = plain, .page_keys = 64});
  suite.push_back({.scenario = decode("pages of 16"), .baseline = plain, .page_keys = 16});
  suite.push_back({.scenario = decode("8 bits, by row"), .baseline = plain, .scales = 1});
  suite.push_back({.scenario = decode("8 bits, by 32"), .baseline = plain, .scales = 4});
}

void add_masks(std::vector<LayoutCase>& suite) {
  const auto square = [](std::string name) {
    return Scenario{std::move(name), 1, 8, 8, 2048, 2048, 64, 64, false};
  };
  suite.push_back({square("no mask")});
  for (const auto& [name, mask] :
       {std::pair{"padding", Mask::padding}, {"documents", Mask::documents}}) {
    for (const DType type : {DType::boolean, DType::f32}) {
      suite.push_back({.scenario = square(concat(name, ", ", type)),
                       .baseline = "no mask",
                       .mask = mask,
                       .mask_type = type});
    }
  }
}

void add_sizes(std::vector<LayoutCase>& suite) {
  for (const int64_t rows : {32, 33}) {
    suite.push_back(
        {{concat(rows, " queries"), 1, 8, 8, rows, 2048, 64, 64}, rows == 32 ? "" : "32 queries"});
  }
  for (const int64_t depth : {64, 65, 72}) {
    suite.push_back({{concat("decode, D = ", depth), 1, 8, 8, 1, 2048, depth, depth},
                     depth == 64 ? "" : "decode, D = 64"});
  }
}

Tensor mask_of(const LayoutCase& layout) {
  const int64_t size = layout.scenario.keys;
  const bool is_boolean = layout.mask_type == DType::boolean;
  Tensor mask(DType::f32, {size, size});
  for (int64_t index = 0; float& value : mask.values<float>()) {
    const int64_t own_tenth = layout.mask == Mask::padding ? 0 : index / size * 10 / size;
    const bool is_visible = index++ % size * 10 / size == own_tenth;
    const float bias = is_visible ? 0 : std::numeric_limits<float>::lowest();
    value = is_boolean ? static_cast<float>(is_visible) : bias;
  }
  return convert(mask, layout.mask_type);
}

Tensor shuffled_table(int64_t pages) {
  Tensor table(DType::i32, {1, pages});
  const std::span numbers = table.values<std::int32_t>();
  std::iota(numbers.begin(), numbers.end(), 0);
  std::ranges::shuffle(numbers, std::mt19937(1));
  return table;
}

}  // namespace

std::vector<LayoutCase> layout_suite() {
  std::vector<LayoutCase> suite;
  for (const auto add : {add_packed, add_caches, add_masks, add_sizes}) add(suite);
  return suite;
}

Async<AttentionResult> measure_layout(const LayoutCase& layout, const Settings& settings) {
  const Scenario& s = layout.scenario;
  std::vector<Tensor> held;
  const auto hold = [&](Tensor tensor) { return held.emplace_back(std::move(tensor)).view(); };
  AttentionOptions options{.causal = s.causal};
  Shape cache{s.batch, s.kv_heads, s.keys, s.depth};
  if (layout.page_keys > 0) {
    cache = {s.keys / layout.page_keys, s.kv_heads, layout.page_keys, s.depth};
    options.page_table = hold(shuffled_table(cache[0]));
  }
  if (!layout.lengths.empty()) {
    const MutableTensorView offsets = hold({DType::i32, {std::ssize(layout.lengths) + 1}});
    std::partial_sum(layout.lengths.begin(), layout.lengths.end(),
                     static_cast<std::int32_t*>(offsets.data) + 1);
    options.q_offsets = options.kv_offsets = offsets;
  }
  if (layout.mask != Mask::none) options.mask = hold(mask_of(layout));

  const TensorView q =
      hold(random_tensor(settings.dtype, {s.batch, s.heads, s.queries, s.depth}, 1));
  TensorView k = hold(random_tensor(settings.dtype, cache, 2));
  TensorView v = hold(random_tensor(settings.dtype, cache, 3));
  if (layout.scales > 0) {
    const Shape scales{cache[0], cache[1], cache[2], layout.scales};
    const std::array parts{hold({DType::i8, cache}), hold({DType::i8, cache}),
                           hold({DType::f16, scales}), hold({DType::f16, scales})};
    append_kv(parts[0], parts[1], k, v, {.k_scales = parts[2], .v_scales = parts[3]});
    std::tie(k, v, options.k_scales, options.v_scales) = std::tuple_cat(parts);
  }
  Settings flash_only = settings;
  flash_only.naive = false;
  co_return co_await measure_call(q, k, v, options, flash_only);
}

}  // namespace flashmoon::bench

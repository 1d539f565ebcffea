// append_kv on every backend, against the oracle.
#include <hwy/targets.h>

#include <numeric>

#include "core/message.h"
#include "flashmoon/gpu_attention.h"
#include "random_tensors.h"

namespace flashmoon::test {
namespace {

/// Caches full of other rows, and new rows for them.
class RandomAppend : public RandomTensors {
 public:
  struct Side {
    MutableTensorView rows, cache;
    std::optional<MutableTensorView> scales;
  };

  explicit RandomAppend(int seed) : RandomTensors(seed) {
    const int64_t batch = pick({1, 2, 5});
    const int64_t most_added = pick({1, 3, 20});
    const int64_t page_keys = pick({1, 7, 16});
    const int64_t slots = ceil_div(most_added + 30, page_keys);
    const int64_t room = slots * page_keys;
    std::vector<int64_t> added(batch, most_added);
    std::vector<int64_t> lengths(batch, room);
    Shape rows{batch, pick({1, 3}), most_added, 0};
    Shape cache{batch, rows[1], room, 0};

    if (chance(0.6)) {
      for (int64_t& count : added) count = up_to(count);
      (chance(0.5) ? options.q_lengths : options.q_offsets) = integers(added);
    }
    if (options.q_offsets) pack(added, options.q_offsets, rows);
    if (chance(0.4)) {
      std::vector<int64_t> pages(batch * slots);
      std::iota(pages.begin(), pages.end(), 0);
      std::ranges::shuffle(pages, engine());
      options.page_table = holding(DType::i32, {pages.data(), {batch, slots}});
      cache = {batch * slots, rows[1], page_keys, 0};
    } else if (chance(0.3)) {
      pack(lengths, options.kv_offsets, cache);
    }
    if (chance(0.9)) {
      for (int64_t b = 0; b < batch; ++b) lengths[b] = added[b] + up_to(room - added[b]);
      options.kv_lengths = integers(lengths);
    }
    k = side(rows, cache);
    v = side(rows, cache);
    options.k_scales = k.scales;
    options.v_scales = v.scales;
  }

  Side k, v;
  AppendOptions options;

 private:
  TensorView integers(const std::vector<int64_t>& values) {
    return holding(DType::i32, {values.data(), {std::ssize(values)}});
  }

  void pack(const std::vector<int64_t>& counts, std::optional<TensorView>& offsets, Shape& shape) {
    std::vector<int64_t> starts(counts.size() + 1);
    std::partial_sum(counts.begin(), counts.end(), starts.begin() + 1);
    offsets = integers(starts);
    shape = {1, shape[1], starts.back() + up_to(2), 0};
  }

  Side side(Shape rows, Shape cache) {
    const auto any_float = [&] { return pick({DType::f32, DType::f16, DType::bf16}); };
    rows[3] = cache[3] = pick({1, 6, 32, 64, 160});
    if (chance(0.4)) return {random(any_float(), rows), random(any_float(), cache), {}};
    Shape scales = cache;
    scales[3] = cache[3] % 32 == 0 && chance(0.6) ? cache[3] / pick({16, 32}) : 1;
    return {random(any_float(), rows), holding(DType::i8, filled(cache, 7)),
            random(any_float(), scales)};
  }
};

void on_host(const RandomAppend& p) {
  append_kv(p.k.cache, p.v.cache, p.k.rows, p.v.rows, p.options);
}

void on_gpu(const gpu::Device& device, const RandomAppend& p) {
  const auto upload = [&](const auto& view) {
    return view ? std::optional(device.upload(*view)) : std::nullopt;
  };
  const AppendOptions& o = p.options;
  const gpu::AppendOptions options{upload(o.kv_lengths), upload(o.q_lengths),  upload(o.q_offsets),
                                   upload(o.kv_offsets), upload(o.page_table), upload(o.k_scales),
                                   upload(o.v_scales)};
  const gpu::TensorView k_cache = device.upload(p.k.cache);
  const gpu::TensorView v_cache = device.upload(p.v.cache);
  gpu::Pass pass;
  pass.dispatch(gpu::prepare_append_kv(device, k_cache, v_cache, device.upload(p.k.rows),
                                       device.upload(p.v.rows), options));
  device.submit(pass);
  copy(p.k.cache, device.download(k_cache));
  copy(p.v.cache, device.download(v_cache));
  if (o.k_scales && options.k_scales) copy(*o.k_scales, device.download(*options.k_scales));
  if (o.v_scales && options.v_scales) copy(*o.v_scales, device.download(*options.v_scales));
}

/// A backend may round the other way at a tie. A GPU may do so anywhere, and so move a scale by its
/// last place, and a level with it.
void check_against_oracle(int seed, const std::function<void(const RandomAppend&)>& append) {
  SCOPED_TRACE(concat("seed ", seed));
  const RandomAppend actual(seed);
  const RandomAppend expected(seed);
  append(actual);
  reference::append_kv(expected.k.cache, expected.v.cache, expected.k.rows, expected.v.rows,
                       expected.options);
  for (const auto& [got, wanted] : {std::pair{actual.k, expected.k}, {actual.v, expected.v}}) {
    if (!got.scales || !wanted.scales) {
      EXPECT_LT(max_error(got.cache, wanted.cache, last_place(got.cache.dtype)), 1e-7);
      continue;
    }
    EXPECT_LT(max_error(*got.scales, *wanted.scales, last_place(got.scales->dtype)), 1e-7);
    EXPECT_LE(max_error(got.cache, wanted.cache), 1);
  }
}

TEST(Append, MatchesTheOracleOnEachInstructionSet) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (int seed = 0; seed < 100; ++seed) check_against_oracle(seed, on_host);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Append, MatchesTheOracleOnAGpu) {
  REQUIRE_GPU();
  for (int seed = 0;
       const gpu::DeviceOptions& options : {gpu::DeviceOptions{}, {.limits = gpu::Limits{}}}) {
    const gpu::Device device = gpu::Device::open(options);
    for (const int end = seed + 20; seed < end; ++seed) {
      check_against_oracle(seed, [&](const RandomAppend& p) { on_gpu(device, p); });
    }
  }
}

TEST(Append, RoundsToTheNearestLevelOfTheLargestMagnitude) {
  const Tensor k = tensor_of({1, 1, 3, 3}, {-254, 2.9, 3.1, 0, 0, 0, 1, kNan, 1});
  const Tensor table = tensor_of({1, 2}, {1, 0}, DType::i64);
  for (const auto append : {append_kv, reference::append_kv}) {
    Tensor k_cache = filled({2, 1, 2, 3}, 9, DType::i8);
    Tensor v_cache = filled({2, 1, 2, 1}, 9);
    Tensor scales = filled({2, 1, 2, 1}, 9);
    append(k_cache, v_cache, k, tensor_of({1, 1, 3, 1}, {1, 2, 3}),
           {.page_table = table, .k_scales = scales});
    EXPECT_THAT(values_of(k_cache), testing::ElementsAre(0, 0, 0, 0, 0, 0, 9, 9, 9, -127, 1, 2));
    EXPECT_THAT(values_of(scales), testing::ElementsAre(0, testing::IsNan(), 9, 2));
    EXPECT_THAT(values_of(v_cache), testing::ElementsAre(2, 3, 9, 1));
  }
}

TEST(Append, RefusesBeforeItWrites) {
  const Tensor rows = filled({2, 1, 2, 4}, 1);
  Tensor cache = filled({2, 1, 3, 4}, 0);
  Tensor bytes(DType::i8, cache.shape());
  Tensor scale = filled({1}, 0);
  const auto with_lengths = [&](double second) {
    append_kv(cache, cache, rows, rows, {.kv_lengths = tensor_of({2}, {2, second}, DType::i32)});
  };
  EXPECT_ERROR(with_lengths(1), "sequence 1 has 2 new rows, but its length with them is 1");
  EXPECT_ERROR(with_lengths(4), "append_kv: kv_lengths[1] is 4, outside 0..3");
  EXPECT_ERROR(append_kv(cache, cache, rows, rows, {.page_table = filled({2, 1}, 2, DType::i32)}),
               "page_table[0][0] is 2");
  EXPECT_ERROR(append_kv(cache, bytes, rows, rows), "v_cache is i8, so it needs v_scales");
  EXPECT_ERROR(append_kv(cache, bytes, rows, rows, {.v_scales = scale}), "= [2, 1, 3, 1]");
  EXPECT_ERROR(append_kv(cache, cache, rows, filled({2, 1, 2, 5}, 1)), "cache's heads and depth");
  EXPECT_ERROR(append_kv(cache, cache, cache, cache), "k_cache overlaps k");
  EXPECT_THAT(values_of(cache), testing::Each(0));
}

}  // namespace
}  // namespace flashmoon::test

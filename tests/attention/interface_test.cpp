// The public functions: their errors, merging, and calls from several threads.
#include <thread>

#include "flashmoon/attention.h"
#include "support/support.h"

namespace flashmoon::test {
namespace {

Tensor zeros(const Shape& shape, DType dtype = DType::f32) { return {dtype, shape}; }

TEST(AttentionErrors, GiveTheShapes) {
  const Tensor q = zeros({2, 6, 3, 8});
  const Tensor kv = zeros({2, 2, 5, 8});
  EXPECT_ERROR(attention(zeros({6, 3, 8}), kv, kv), "four axes");
  EXPECT_ERROR(attention(zeros({1, 6, 3, 8}), kv, kv), "batch sizes must be equal");
  EXPECT_ERROR(attention(zeros({2, 5, 3, 8}), kv, kv), "multiple of k's, but q is [2, 5, 3, 8]");
  EXPECT_ERROR(attention(q, zeros({2, 0, 5, 8}), zeros({2, 0, 5, 8})), "multiple of k's");
  EXPECT_ERROR(attention(q, kv, zeros({2, 1, 5, 8})), "same number of heads");
  EXPECT_ERROR(attention(q, kv, zeros({2, 2, 4, 8})), "same sequence length");
  EXPECT_ERROR(attention(q, zeros({2, 2, 5, 7}), kv), "same depth");
  EXPECT_ERROR(attention(q, kv, zeros({2, 2, 5, 0})), "at least 1");
  EXPECT_ERROR(attention(q, zeros({2, 2, 5, 8}, DType::f64), kv), "k is f64");
  EXPECT_ERROR(attention(q, {nullptr, DType::f32, kv.shape()}, kv), "k has no data");
  EXPECT_ERROR(attention(zeros({2, 6, 9, 8}), kv, kv, {.causal = true}), "Sq is 9 and Skv is 5");
}

TEST(AttentionErrors, NameTheOption) {
  Tensor q = zeros({2, 6, 3, 8});
  const Tensor kv = zeros({2, 2, 5, 8});
  const auto with = [&](const AttentionOptions& options) { attention(q, kv, kv, options); };
  EXPECT_ERROR(with({.scale = kNan}), "scale is nan");
  EXPECT_ERROR(with({.scale = 1e300}), "scale is 1e+300");
  EXPECT_ERROR(with({.softcap = 0}), "softcap is 0");
  EXPECT_ERROR(with({.window_left = -1}), "window_left is -1");
  EXPECT_ERROR(with({.threads = -2}), "threads is -2");
  EXPECT_ERROR(with({.mask = zeros({3, 4})}), "[3, 4] does not broadcast");
  EXPECT_ERROR(with({.mask = zeros({5}, DType::i32)}), "is i32");
  EXPECT_ERROR(with({.kv_lengths = tensor_of({2}, {5, 6}, DType::i32)}), "[1] is 6, outside 0..5");
  EXPECT_ERROR(with({.kv_lengths = tensor_of({2}, {-1, 0}, DType::i64)}), "[0] is -1");
  EXPECT_ERROR(with({.kv_lengths = zeros({2})}), "kv_lengths is f32");
  EXPECT_ERROR(with({.sinks = zeros({2})}), "[H] = [6]");
  Tensor lse = zeros({2, 6, 4});
  EXPECT_ERROR(with({.lse = lse}), "[B, H, Sq] = [2, 6, 3]");
  EXPECT_ERROR(attention_into(q, q, kv, kv), "out overlaps q");
  EXPECT_ERROR(attention_into({lse.view().data, DType::f32, q.shape(), {0, 0, 8, 1}}, q, kv, kv),
               "make its elements overlap");
}

TEST(Attention, NoRowsTakeNoTimeHoweverLargeTheOtherAxes) {
  const int64_t huge = int64_t{1} << 25;
  const Tensor empty = zeros({huge, huge, 0, 1});
  EXPECT_EQ(attention(empty, empty, empty).shape(), empty.shape());
  EXPECT_EQ(reference::attention(empty, empty, empty).shape(), empty.shape());
  EXPECT_EQ(merge_attention({{{empty, zeros({huge, huge, 0})}}}).shape(), empty.shape());
}

TEST(MergeAttention, JoinsDisjointKeys) {
  const Tensor q = random_tensor(DType::f32, {2, 4, 7, 16}, 1);
  const Tensor k = random_tensor(DType::f32, {2, 2, 90, 16}, 2);
  const Tensor v = random_tensor(DType::f32, {2, 2, 90, 5}, 3);
  const Tensor sinks = random_tensor(DType::f32, {4}, 4);
  std::vector<Tensor> held;
  std::vector<PartialAttention> parts;
  for (const auto& [begin, end] : {std::pair{0, 1}, {1, 1}, {1, 60}, {60, 90}}) {
    const MutableTensorView lse = held.emplace_back(zeros({2, 4, 7}));
    AttentionOptions options{.lse = lse};
    if (begin == 0) options.sinks = sinks;
    held.push_back(
        attention(q, k.view().slice(2, begin, end), v.view().slice(2, begin, end), options));
    parts.push_back({held.back(), lse});
  }
  Tensor lse = zeros({2, 4, 7});
  Tensor expected_lse = zeros({2, 4, 7}, DType::f64);
  const Tensor expected = reference::attention(q, k, v, {.sinks = sinks, .lse = expected_lse});
  EXPECT_LT(max_error(merge_attention(parts, lse), expected), 2e-6);
  EXPECT_LT(max_error(lse, expected_lse), 2e-6);

  EXPECT_THAT(values_of(merge_attention({{parts[1], parts[1]}}, lse)), testing::Each(0));
  EXPECT_THAT(values_of(lse), testing::Each(-kInfinity));
  EXPECT_ERROR(merge_attention({}), "no parts");
  EXPECT_ERROR(merge_attention({{parts[0], {q, lse}}}), "out of part 1 has shape [2, 4, 7, 16]");
}

TEST(Attention, ConcurrentCallersGetTheSameBits) {
  const Tensor k = random_tensor(DType::f32, {1, 1, 2000, 32}, 2);
  const auto caller = [&](int64_t queries) {
    const Tensor q = random_tensor(DType::f32, {1, 2, queries, 32}, 1);
    const Tensor first = attention(q, k, k, {.threads = 3});
    EXPECT_LT(max_error(first, reference::attention(q, k, k)), 1e-5);
    for (int round = 0; round < 50; ++round) {
      EXPECT_TRUE(std::ranges::equal(first.bytes(), attention(q, k, k, {.threads = 3}).bytes()));
    }
  };
  std::vector<std::thread> callers;
  for (const int64_t queries : {1, 2, 40, 100}) callers.emplace_back(caller, queries);
  for (std::thread& thread : callers) thread.join();
}

TEST(Attention, TileHintsAgreeAt4096By4096) {
  const Tensor q = random_tensor(DType::f32, {1, 1, 4096, 64}, 1);
  const Tensor k = random_tensor(DType::f32, {1, 1, 4096, 64}, 2);
  const Tensor v = random_tensor(DType::f32, {1, 1, 4096, 64}, 3);
  const auto tiled = [&](int size) {
    return attention(q, k, v, {.causal = true, .block_rows = size, .block_cols = size});
  };
  const double difference = max_error(tiled(16), tiled(4096));
  EXPECT_GT(difference, 0);
  EXPECT_LT(difference, 6e-6);
}

}  // namespace
}  // namespace flashmoon::test

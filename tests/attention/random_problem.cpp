#include "random_problem.h"

#include <numeric>

#include "attention/placement.h"

namespace flashmoon::test {
namespace {

/// `used` is [entries, rows].
void spoil_unless(const std::vector<bool>& used, const MutableTensorView& view) {
  const Tensor nans = filled({1, view.shape[1], 1, view.shape[3]}, kNan);
  for (int64_t index = 0; const bool is_used : used) {
    const auto [entry, row] = std::div(index++, view.shape[2]);
    if (!is_used) copy(view.slice(0, entry, entry + 1).slice(2, row, row + 1), nans);
  }
}

}  // namespace

RandomProblem::RandomProblem(int seed, Batching batching, int64_t most_depth)
    : RandomTensors(seed), batching_(batching) {
  const int64_t batch = sometimes(0.3) ? 6 : pick({1, 1, 2, 3});
  const int64_t kv_heads = pick({1, 2, 3});
  const int64_t heads = kv_heads * pick({1, 1, 2, 3, 7});
  const int64_t most_queries =
      pick({1, 1, 2, 5, 17, 33, 65, 130}) / (batch == 6 ? 2 : 1) + batch / 6;
  int64_t most_keys = chance(0.2) ? most_queries : pick({1, 3, 31, 64, 97, 200, 333});
  const int64_t depth = 1 + (pick({1, 3, 8, 20, 32, 64, 64, 80, 127, 128}) - 1) % most_depth;
  const int64_t value_depth =
      chance(0.6) ? depth : 1 + (pick({1, 5, 16, 64, 96, 130}) - 1) % most_depth;

  queries.assign(batch, most_queries);
  keys.assign(batch, most_keys);
  const bool is_paged = batching == Batching::any && sometimes(0.35);
  const auto [q_batch, q_rows] =
      arrange(queries, sometimes(0.5), sometimes(0.3), options.q_offsets, options.q_lengths);
  auto [kv_batch, kv_rows] = arrange(keys, !is_paged && sometimes(0.5), is_paged || chance(0.3),
                                     options.kv_offsets, options.kv_lengths);
  most_keys = kv_rows;
  if (is_paged) std::tie(kv_batch, kv_rows) = add_pages(most_keys);

  const DType narrow = pick({DType::f32, DType::f32, DType::f16, DType::bf16});
  q = random(chance(0.7) ? DType::f32 : narrow, {q_batch, heads, q_rows, depth});
  k = cache(narrow, {kv_batch, kv_heads, kv_rows, depth}, options.k_scales);
  v = cache(chance(0.8) ? narrow : DType::f32, {kv_batch, kv_heads, kv_rows, value_depth},
            options.v_scales);
  spoil_padding(q);
  spoil_unused_keys();
  out = place(q.dtype, {q_batch, heads, q_rows, value_depth});
  out_storage = latest_storage();

  options.causal = (q_rows <= most_keys || options.q_offsets) && chance(0.5);
  if (chance(0.2)) options.scale = pick({0.0, -0.07, 0.02});
  if (chance(0.2)) options.softcap = pick({0.5, 30.0, 1e4});
  if (chance(0.25)) options.window_left = pick<int64_t>({0, 7, 70, INT64_MAX});
  if (chance(0.25)) options.window_right = pick<int64_t>({0, 3, 40, INT64_MAX});
  if (chance(0.25)) options.sinks = random(pick({DType::f32, DType::bf16}), {heads});
  if (chance(0.5)) options.lse = place(DType::f32, {q_batch, heads, q_rows});
  if (chance(0.35)) add_mask({batch, heads, q_rows, most_keys});
  if (sometimes(0.3)) {
    options.alibi_slopes = random(pick({DType::f32, DType::f16}),
                                  chance(0.5) ? Shape{heads} : Shape{batch, heads}, 0.01F);
  }
  options.block_rows = pick({0, 0, 1, 48, 128});
  options.block_cols = pick({0, 0, 1, 50, 128});
  options.threads = pick({1, 2, 5});
  splits = pick({0, 1, 1, 3, 8});
  if (sometimes(0.3)) {
    options.dropout = pick({0.1, 0.1, 0.5});
    options.seed = engine()();
    if (chance(0.3)) options.step = integers({up_to(1000) - 500}, {1});
  }
}

int64_t RandomProblem::numbers_in(const TensorView& view) {
  return std::ranges::count_if(values_of(view), [](double value) { return !std::isnan(value); });
}

bool RandomProblem::wrote_only_out() const { return numbers_in(out_storage) == out.elements(); }

TensorView RandomProblem::integers(const std::vector<int64_t>& values, const Shape& shape) {
  return holding(pick({DType::i32, DType::i64}), {values.data(), shape});
}

std::pair<int64_t, int64_t> RandomProblem::arrange(std::vector<int64_t>& lengths, bool packs,
                                                   bool shortens,
                                                   std::optional<TensorView>& offsets,
                                                   std::optional<TensorView>& given) {
  const int64_t batch = std::ssize(lengths);
  std::pair size{batch, lengths[0]};
  const auto shorten = [&] {
    for (int64_t& length : lengths) length = chance(0.1) ? 0 : chance(0.3) ? length : up_to(length);
  };
  if (packs) {
    shorten();
    std::vector<int64_t> starts(batch + 1);
    std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
    offsets = integers(starts, {batch + 1});
    size = {1, starts.back() + pick({0, 0, 1, 40})};
  }
  if (shortens) {
    shorten();
    given = integers(lengths, {batch});
  }
  return size;
}

/// Sequences may share pages, and the entries past their lengths are no pages at all.
std::pair<int64_t, int64_t> RandomProblem::add_pages(int64_t& most_keys) {
  const int64_t size = pick({1, 5, 16, 64, 300});
  const int64_t slots = ceil_div(most_keys, size);
  const int64_t pages = 1 + up_to(std::ssize(keys) * slots);
  std::vector<int64_t> table;
  for (const int64_t length : keys) {
    for (int64_t slot = 0; slot < slots; ++slot) {
      table.push_back(slot * size < length ? up_to(pages - 1) : pick({-1, 1 << 30}));
    }
  }
  options.page_table = integers(table, {std::ssize(keys), slots});
  most_keys = slots * size;
  return {pages, size};
}

MutableTensorView RandomProblem::cache(DType dtype, const Shape& shape,
                                       std::optional<TensorView>& scales) {
  if (batching_ != Batching::any || !chance(0.35)) return random(dtype, shape);
  Shape of_scales = shape;
  of_scales[3] = shape[3] % 16 == 0 && chance(0.7) ? shape[3] / 16 : 1;
  if (chance(0.2)) of_scales[0] = of_scales[2] = 1;
  scales = random(dtype, of_scales, 0.012F);
  return holding(DType::i8, random_tensor(DType::f32, shape, engine()(), 50));
}

void RandomProblem::spoil_padding(const MutableTensorView& view) const {
  std::vector<bool> used(q.shape[0] * q.shape[2]);
  for (int64_t index = 0; index < std::ssize(queries); ++index) {
    const attn::Sequence sequence =
        attn::sequence_at(attn::placement_in<TensorView>(options), q, k, index);
    std::fill_n(used.begin() + sequence.q_entry * q.shape[2] + sequence.first_query, queries[index],
                true);
  }
  spoil_unless(used, view);
}

void RandomProblem::spoil_unused_keys() {
  const auto placement = attn::placement_in<TensorView>(options);
  std::vector<bool> used(k.shape[0] * k.shape[2]);
  for (int64_t index = 0; index < std::ssize(keys); ++index) {
    const attn::Sequence sequence = attn::sequence_at(placement, q, k, index);
    for (int64_t key = 0; key < keys[index]; ++key) {
      const attn::KeyRun run = attn::first_run(placement, k, sequence, {key, key + 1});
      used[run.entry * k.shape[2] + run.row] = true;
    }
  }
  spoil_unless(used, k);
  spoil_unless(used, v);
}

/// Its entries are hidden one by one, or else in blocks, which kernels skip.
void RandomProblem::add_mask(Shape full) {
  for (int axis = 0; axis < 4; ++axis) full[axis] = chance(0.3) ? 1 : full[axis];
  const Shape shape(std::span(full.begin() + pick({0, 0, 1, 2, 3}), full.end()));
  const DType dtype = pick({DType::boolean, DType::boolean, DType::f32, DType::f16, DType::bf16});
  const double hidden_share = pick({0.0, 0.3, 0.7, 0.97});
  const int64_t block = pick({1, 1, 23, 70});
  const bool is_plain = block > 1 && dtype != DType::boolean && chance(0.7);
  const std::uint64_t pattern = engine()();
  Tensor mask = random_tensor(DType::f64, shape, engine()());
  for (int64_t index = 0; double& value : mask.values<double>()) {
    const auto [row, column] = std::div(index++, full[3]);
    const std::uint64_t cell = pattern + row / block * 7919 + column / block;
    const std::uint64_t mixed = (cell * cell * 0x9e3779b97f4a7c15) >> 40;
    if (is_plain) value = 0;
    if (static_cast<double>(mixed % 1000) < 1000 * hidden_share) {
      value = dtype == DType::boolean ? 0 : -kInfinity;
    }
  }
  options.mask = holding(dtype, mask);
}

}  // namespace flashmoon::test

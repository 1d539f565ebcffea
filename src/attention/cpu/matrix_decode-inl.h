// The two products of decode-inl.h on AMX, for a bf16 cache. The tiles load K and V where they lie,
// so nothing is widened or rearranged but the few queries and their weights, both rounded to bf16.
#if defined(FLASHMOON_ATTENTION_CPU_MATRIX_DECODE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_ATTENTION_CPU_MATRIX_DECODE_INL_H
#undef FLASHMOON_ATTENTION_CPU_MATRIX_DECODE_INL_H
#else
#define FLASHMOON_ATTENTION_CPU_MATRIX_DECODE_INL_H
#endif

#include "attention/cpu/rows-inl.h"
#include "cpu/pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {

class MatrixDecode {
 public:
  using Rows = Matrix<const hwy::bfloat16_t>;

  static bool suits(const HostCall& call) {
    const auto is_tiled = [](const TensorView& cache) {
      return cache.dtype == DType::bf16 && cache.strides[3] == 1 && cache.strides[2] % 2 == 0 &&
             cache.shape[3] % cpu::kSide == 0;
    };
    return is_tiled(call.k) && is_tiled(call.v) && may_round_to_bf16(call) &&
           cpu::matrix_units()->multiply_in_place != nullptr;
  }

  static int64_t floats(const HostCall& call, int64_t rows, int64_t block_keys) {
    return round_up(rows, kTile) * call.depth / 2 + kTile * block_keys +
           kTile * std::max(block_keys, call.value_depth / 2) + call.depth;
  }

  MatrixDecode(const HostCall& call, const Task& task, Range rows, int64_t block_keys,
               float* memory)
      : call_(call), units_(*cpu::matrix_units()), scale_(call.scale), rows_(rows.size()) {
    queries_ = memory;
    weights_ = queries_ + round_up(rows_, kTile) * call.depth / 2;
    sums_ = weights_ + kTile * block_keys;
    std::fill(queries_, sums_, 0.0F);
    float* const query = sums_;
    for (int64_t row = 0; row < rows_; ++row) {
      widen(row_address(call.q, call, task, rows.begin + row), call.q.dtype, call.q.strides[3],
            call.depth, query, scale_.power);
      for (int64_t d = 0; d < call.depth; d += 2 * kLanes)
        store(load_pairs(query + d), query + d / 2);
      cpu::Pair* const column = queries_for(row) + row % kTile;
      for (int64_t pair = 0; pair < call.depth / 2; ++pair) column[pair * kTile] = query[pair];
    }
  }

  /// scores [rows][count] = queries · keys, for whole tiles of keys. It writes rows in fours.
  void score(Rows keys, int64_t count, Matrix<float> scores) const {
    for (int64_t row = 0; row < rows_; row += kTile) {
      units_.multiply_in_place({.a = {keys.data, keys.pitch / 2, kTile * keys.pitch / 2, kTile},
                                .b = {queries_for(row), kTile, 0, kTile * kTile},
                                .c = sums_,
                                .count = count / kTile,
                                .terms = call_.depth / cpu::kSide});
      transpose(sums_, kTile, count, std::min(kTile, rows_ - row), scores.row(row), scores.pitch);
    }
    for (int64_t row = 0; row < rows_; ++row) {
      for (float* own = scores.row(row); own < scores.row(row) + count; own += kLanes) {
        store(hn::Mul(load(own), splat(scale_.rest)), own);
      }
    }
  }

  /// out [rows][DV] += weights [rows][count] · values, for whole tiles of keys. The units take two
  /// neighbouring columns of V for two steps of one sum. So each row of weights goes in twice,
  /// paired with zeros: once to pick the even columns, and once the odd ones.
  void weigh(Rows values, int64_t count, Matrix<float> weights, Matrix<float> out) const {
    for (int64_t first = 0; first < rows_; first += kTile / 2) {
      const int64_t rows = std::min(kTile / 2, rows_ - first);
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t key = 0; key < count; key += kLanes) {
          const Vec weight = load(weights.row(first + row) + key);
          cpu::Pair* const pairs =
              weights_ + (round_down(key, kTile) + 2 * row) * kTile + key % kTile;
          store(pair_up(weight, splat(0)), pairs);
          store(pair_up(splat(0), weight), pairs + kTile);
        }
      }
      units_.multiply_in_place(
          {.a = {weights_, kTile, 0, kTile * kTile},
           .b = {values.data, values.pitch / 2, kTile, kTile * values.pitch / 2},
           .c = sums_,
           .count = call_.value_depth / cpu::kSide,
           .terms = count / kTile});
      for (int64_t row = 0; row < rows; ++row)
        add_columns(sums_ + 2 * row * kTile, out.row(first + row));
    }
  }

 private:
  static constexpr int64_t kTile = cpu::kTileSide;

  /// The [D / 2][kTile] pairs of the tile of rows that this one is among.
  cpu::Pair* queries_for(int64_t row) const {
    return queries_ + round_down(row, kTile) * call_.depth / 2;
  }

  /// `sums` is a row of even columns in the first tile, with the odd ones below it.
  void add_columns(const float* sums, float* out) const {
    for (int64_t pair = 0; pair < call_.value_depth / 2; pair += kLanes, out += 2 * kLanes) {
      const float* const own = sums + round_down(pair, kTile) * kTile + pair % kTile;
      const Vec even = load(own);
      const Vec odd = load(own + kTile);
      store(hn::Add(load(out), hn::InterleaveWholeLower(kFloats, even, odd)), out);
      store(hn::Add(load(out + kLanes), hn::InterleaveWholeUpper(kFloats, even, odd)),
            out + kLanes);
    }
  }

  const HostCall& call_;
  const cpu::MatrixUnits& units_;
  SplitScale scale_;
  int64_t rows_;
  cpu::Pair* queries_ = nullptr;
  cpu::Pair* weights_ = nullptr;  // A tile for each kTile keys
  float* sums_ = nullptr;         // The tiles of either product
};

}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

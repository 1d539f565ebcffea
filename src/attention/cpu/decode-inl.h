// Attention for a few rows, where reading K and V is the cost. They are read in place, in their
// stored type, with the depth in the SIMD lanes. Every row works on a few keys before the next
// are touched, so heads that share a KV head fetch it from memory once. decode.cpp has the code.
#if defined(FLASHMOON_ATTENTION_CPU_DECODE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_ATTENTION_CPU_DECODE_INL_H
#undef FLASHMOON_ATTENTION_CPU_DECODE_INL_H
#else
#define FLASHMOON_ATTENTION_CPU_DECODE_INL_H
#endif

#include "attention/cpu/level_tiles-inl.h"
#include "attention/cpu/matrix_decode-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {

class Decode {
 public:
  /// Starts on some of the rows of a task that has one KV head. `on_tiles` needs a call that suits
  /// `MatrixDecode`, and the units in use.
  Decode(const HostCall& call, const Task& task, Range rows, cpu::Scratch& scratch,
         bool on_tiles = false);

  void attend(Range keys);
  void finish();

 private:
  /// K or V. Where a row is not whole vectors, its last vector overlaps the one before.
  struct Side {
    Side(const CacheHead& head, Precision precision);

    CacheHead head;
    bool is_in_place;
    /// Whether its products are those of level_tiles-inl.h.
    bool takes_levels;
    /// The row in whole vectors, and the column at which the last of them starts.
    int64_t width;
    int64_t last_column;
  };

  void start_query(int64_t row);
  template <class Function>
  void for_each_part(const Side& side, Range keys, const Function& function);
  /// Takes the keys that fill tiles off the run, and gives their number.
  int64_t take_tiles(KeyRun& run);
  template <class T>
  void score(Matrix<const T> keys, KeyRun run, Matrix<float> scores);
  /// Multiplies each row by `scales_`, and adds zeros up to a whole vector.
  void scale_rows(Matrix<float> from, int64_t count, Matrix<float> to) const;
  void adjust_scores(int64_t row, Range keys, bool is_biased);
  void update_softmax(int64_t row, int64_t count);
  template <class T>
  void weigh(Matrix<const T> values, KeyRun run, Matrix<float> weights);
  void weigh_levels(Matrix<const std::int8_t> values, KeyRun run, Matrix<float> weights);

  const HostCall& call_;
  const Task& task_;
  Range rows_;
  int64_t block_keys_;
  Side keys_;
  Side values_;
  bool prefetches_;
  Prefetcher ahead_;
  std::optional<MatrixDecode> tiles_;
  Matrix<float> queries_{};
  Matrix<float> out_{};
  Matrix<float> scores_{};
  LevelRows query_levels_{};
  LevelRows weight_levels_{};
  float* max_ = nullptr;
  float* sum_ = nullptr;
  float* biases_ = nullptr;   // [block_keys]
  float* scales_ = nullptr;   // [blocks][block_keys]
  float* scaled_ = nullptr;   // [rows][kLevelKeys], weights times their values' scales
  float* widened_ = nullptr;  // [block_keys][width], for what cannot be read in place
};

}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// The backward pass of a piece, in one sweep. As in cpu/prefill-inl.h each SIMD lane holds a row,
// in panels of kWidth, and a block of K and V serves all the panels of a tile of rows:
//
//   scores   [keys][kWidth]  = K [keys][D]         · queries [D][kWidth]
//   dweights [keys][kWidth]  = V [keys][DV]        · dout [DV][kWidth]
//   dq       [D][kWidth]    += Kᵀ [D][keys]        · dscores [keys][kWidth]
//
// The other two products sum over rows, so they wait for a band of panels. The depth lies in their
// lanes, a strip of kWidth at a time:
//
//   dv [keys][kWidth] += weights [keys][band] · dout [band][kWidth]
//   dk [keys][kWidth] += dscores [keys][band] · queries [band][kWidth]
//
// This file walks those, and applies the options. The products are those of a `Products` class: in
// f32 in exact_backward.cpp, and on matrix units in matrix_backward.cpp. It counts panels from the
// tile's first, and keys from the block's.
#if defined(FLASHMOON_ATTENTION_BACKWARD_CPU_BACKWARD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FLASHMOON_ATTENTION_BACKWARD_CPU_BACKWARD_INL_H
#undef FLASHMOON_ATTENTION_BACKWARD_CPU_BACKWARD_INL_H
#else
#define FLASHMOON_ATTENTION_BACKWARD_CPU_BACKWARD_INL_H
#endif

#include "attention/backward/cpu/deltas-inl.h"
#include "attention/cpu/dropout-inl.h"
#include "attention/cpu/panel_scores-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::attn::HWY_NAMESPACE {

/// For a vector of rows and one key. The weights lack dropout's factor.
struct Derivatives {
  Vec weights;
  Vec dscores;
};

/// Hands out parts of some memory, each on whole cache lines. With none, it counts what they take.
struct Carver {
  float* memory = nullptr;
  int64_t used = 0;

  float* take(int64_t floats) {
    const int64_t start = std::exchange(used, used + round_up(floats, cpu::kLineFloats));
    return memory == nullptr ? nullptr : memory + start;
  }
};

template <class Products>
class Sweep {
 public:
  static void run(const HostBackward& call, const Piece& piece) { Sweep(call, piece).add_tiles(); }

 private:
  static constexpr int64_t kWidth = Products::kWidth;
  static constexpr int64_t kBandRows = Products::kBandPanels * kWidth;

  Sweep(const HostBackward& call, const Piece& piece)
      : call_(call),
        piece_(piece),
        task_(piece.task),
        layout_(Products::layout(call)),
        tile_rows_(choose_tile_rows()),
        products_(call, piece.task, layout_, tile_rows_) {
    Carver counter;
    carve(counter);
    Carver carver{cpu::task_scratch().arrays(counter.used)[0]};
    carve(carver);
  }

  int64_t choose_tile_rows() const {
    const int64_t fitting = call_.block_rows > 0
                                ? std::min(call_.block_rows, 4096)
                                : Products::kTileFloats / (call_.depth + call_.value_depth);
    const int64_t rows = std::max<int64_t>(task_.rows.size(), 1);
    return round_up(ceil_div(rows, ceil_div(rows, std::max(fitting, kBandRows))), kBandRows);
  }

  void carve(Carver& carver) {
    const int64_t pitch = cpu::padded_pitch(
        round_up(std::max({call_.depth, call_.value_depth, layout_.block_keys}), kWidth));
    for (Matrix<float>* rows : {&queries_, &douts_}) *rows = {carver.take(kWidth * pitch), pitch};
    for (float** tile : {&scores_, &dweights_, &biases_, &slopes_})
      *tile = carver.take(layout_.strip_floats());
    levels_ = carver.take(tile_rows_);
    deltas_ = carver.take(tile_rows_);
    row_sums_ =
        piece_.row_sums != nullptr ? piece_.row_sums : carver.take(layout_.of_rows(tile_rows_));
    key_sums_ = piece_.key_sums != nullptr
                    ? piece_.key_sums
                    : carver.take(layout_.of_keys(
                          reuses_block() ? 1 : std::max<int64_t>(task_.keys.size(), 0)));
    products_.carve(carver);
  }

  /// A lone tile is done with each block of its own sums before the next.
  bool reuses_block() const {
    return piece_.key_sums == nullptr && task_.rows.size() <= tile_rows_;
  }

  float* block_sums() const {
    return key_sums_ + (reuses_block() ? 0 : layout_.of_keys(origin_ - task_.keys.begin));
  }

  /// Without rows there is still one tile, which writes zeros for the keys.
  void add_tiles() {
    tile_.end = task_.rows.begin;
    do {
      tile_ = Range{tile_.end, tile_.end + tile_rows_} & task_.rows;
      const int64_t floats = layout_.of_rows(std::max<int64_t>(tile_.size(), 0));
      if (piece_.row_sums == nullptr) std::fill_n(row_sums_, floats, 0.0F);
      add_tile();
      if (piece_.row_sums == nullptr) {
        write_dq(call_, part(tile_, {}), layout_, {row_sums_, 1});
      } else {
        row_sums_ += floats;
      }
    } while (tile_.end < task_.rows.end);
  }

  Task part(Range rows, Range keys) const {
    return {task_.sequence, task_.kv_head, rows, keys, nullptr, {}};
  }

  /// The piece's own sums of a block are cleared and written while they are in the cache.
  void add_tile() {
    const bool clears = piece_.key_sums == nullptr && tile_.begin == task_.rows.begin;
    const bool writes = piece_.key_sums == nullptr && tile_.end == task_.rows.end;
    const Range seen = tile_.empty() ? Range{} : task_.sight_of(call_, tile_, task_.keys).keys;
    for (int64_t panel = 0; !seen.empty() && panel * kWidth < tile_.size(); ++panel)
      load_panel(panel);
    const Range all = clears || writes ? task_.keys : seen;
    if (all.empty()) return;
    for (origin_ = round_down(all.begin, layout_.block_keys); origin_ < all.end;
         origin_ += layout_.block_keys) {
      const Range keys = Range{origin_, origin_ + layout_.block_keys} & all;
      if (clears) std::fill_n(block_sums(), layout_.of_keys(1), 0.0F);
      if (!(keys & seen).empty()) add_block(sight_of(tile_, keys & seen).keys);
      if (writes) write_dkv(call_, part({}, keys), layout_, {block_sums(), 1});
    }
  }

  void add_block(Range block) {
    if (block.empty()) return;
    products_.load_block(block, origin_);
    for (int64_t first = tile_.begin; first < tile_.end; first += kBandRows) {
      add_band(Range{first, first + kBandRows} & tile_, block);
    }
  }

  /// Its keys start where the products can.
  MaskSummary::Sight sight_of(Range rows, Range keys) const {
    MaskSummary::Sight sight = task_.sight_of(call_, rows, keys);
    if (!sight.keys.empty()) sight.keys.begin = round_down(sight.keys.begin, Products::kKeyStep);
    return sight;
  }

  Range in_block(Range keys) const { return {keys.begin - origin_, keys.end - origin_}; }

  Range rows_of(int64_t panel) const {
    return Range{tile_.begin + panel * kWidth, tile_.begin + (panel + 1) * kWidth} & tile_;
  }

  /// Lanes past a short panel's end have zeros, and weigh nothing.
  void load_panel(int64_t panel) {
    const Range rows = rows_of(panel);
    for (int64_t lane = 0; lane < kWidth; ++lane) {
      RowState state;
      if (lane < rows.size()) {
        state =
            load_row_state(call_, task_, rows.begin + lane, douts_.row(lane), queries_.row(lane));
        products_.load_query(rows.begin + lane, queries_.row(lane));
      }
      const auto clear_from = [&](Matrix<float> all, int64_t depth) {
        std::fill(all.row(lane) + (lane < rows.size() ? round_up(depth, kLanes) : 0),
                  all.row(lane) + round_up(depth, kWidth), 0.0F);
      };
      clear_from(queries_, call_.depth);
      clear_from(douts_, call_.value_depth);
      levels_[panel * kWidth + lane] = state.level;
      deltas_[panel * kWidth + lane] = state.delta;
    }
    products_.load_panel(panel, queries_, douts_);
  }

  /// The keys that all of its panels see are added at once, and the rest by each panel.
  void add_band(Range rows, Range block) {
    const Range panels{(rows.begin - tile_.begin) / kWidth,
                       ceil_div(rows.end - tile_.begin, kWidth)};
    std::array<Range, Products::kBandPanels> seen;
    Range shared{block.begin, round_up(block.end, Products::kKeyStep)};
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const MaskSummary::Sight own = sight_of(rows_of(panel), block);
      Range& keys = seen[panel - panels.begin];
      if (!own.keys.empty()) {
        add_panel(panel, own);
        keys = {own.keys.begin, round_up(own.keys.end, Products::kKeyStep)};
      }
      shared = shared & keys;
    }
    const auto add = [&](Range some, Range keys) HWY_ATTR {
      if (keys.empty()) return;
      products_.add_dkv(some, in_block(keys), block_sums());
    };
    if (shared.empty()) shared = {};
    add(panels, shared);
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const Range keys = seen[panel - panels.begin];
      add({panel, panel + 1}, keys & Range{keys.begin, shared.begin});
      add({panel, panel + 1}, keys & Range{shared.end, keys.end});
    }
  }

  void add_panel(int64_t panel, MaskSummary::Sight sight) {
    const Range rows = rows_of(panel);
    const Range keys = in_block(sight.keys);
    products_.multiply(panel, keys, scores_, dweights_);
    if (call_.softcap) cap_scores(*call_.softcap, keys.size() * kWidth);
    PanelScores<kWidth>(call_, task_, queries_, biases_).adjust(rows, sight, scores_);
    if (call_.softcap || call_.dropout) {
      derive_with_options(panel, sight.keys);
    } else {
      products_.keep(panel, keys,
                     [weigh = weigher(panel), dweights = dweights_,
                      deltas = deltas_ + panel * kWidth](int64_t key, int64_t lane) HWY_ATTR {
                       const Vec weights = weigh(key, lane);
                       return Derivatives{
                           weights, hn::Mul(weights, hn::Sub(load(dweights + key * kWidth + lane),
                                                             load(deltas + lane)))};
                     });
    }
    products_.add_dq(keys, row_sums_ + layout_.of_rows(panel * kWidth));
  }

  /// The forward pass may have rounded a large score to less, hence the minimum.
  auto weigher(int64_t panel) const {
    return [scores = scores_, levels = levels_ + panel * kWidth, unit = products_.score_unit()](
               int64_t key, int64_t lane) HWY_ATTR {
      const Vec depths =
          hn::MulSub(load(scores + key * kWidth + lane), splat(unit), load(levels + lane));
      return exp_nonpositive<Products::kDigits>(hn::Min(splat(0), depths));
    };
  }

  void cap_scores(double softcap, int64_t count) {
    apply_softcap(softcap, count, scores_);
    for (int64_t i = 0; i < count; i += kLanes) {
      const Vec tanh = hn::Div(load(scores_ + i), splat(static_cast<float>(softcap)));
      store(hn::NegMulAdd(tanh, tanh, splat(1)), slopes_ + i);
    }
  }

  void derive_with_options(int64_t panel, Range keys) {
    std::optional<PanelDropout<kWidth>> dropout;
    if (call_.dropout) dropout.emplace(call_, task_, rows_of(panel), keys.begin);
    const auto factor = static_cast<float>(call_.dropout.factor());
    products_.keep(
        panel, in_block(keys), [&, weigh = weigher(panel)](int64_t key, int64_t lane) HWY_ATTR {
          const Vec weights = weigh(key, lane);
          const auto is_kept = dropout ? dropout->is_kept(key, lane) : hn::FirstN(kFloats, kLanes);
          const Vec dweights = hn::IfThenElseZero(is_kept, load(dweights_ + key * kWidth + lane));
          Vec dscores = hn::Mul(
              weights, hn::MulSub(dweights, splat(factor), load(deltas_ + panel * kWidth + lane)));
          if (call_.softcap) dscores = hn::Mul(dscores, load(slopes_ + key * kWidth + lane));
          return Derivatives{hn::IfThenElseZero(is_kept, weights), dscores};
        });
  }

  const HostBackward& call_;
  const Piece& piece_;
  const Task& task_;
  SumsLayout layout_;
  int64_t tile_rows_;
  Products products_;
  /// The rows in hand, and the first key of the block.
  Range tile_;
  int64_t origin_ = 0;
  Matrix<float> queries_{};  // [kWidth][D] on their way into a panel, and later a mask's rows
  Matrix<float> douts_{};    // [kWidth][DV]
  float* scores_ = nullptr;  // These four are [block_keys][kWidth]
  float* dweights_ = nullptr;
  float* biases_ = nullptr;
  float* slopes_ = nullptr;    // The softcap's
  float* levels_ = nullptr;    // [tile_rows]
  float* deltas_ = nullptr;    // [tile_rows]
  float* row_sums_ = nullptr;  // The tile's
  float* key_sums_ = nullptr;
};

}  // namespace flashmoon::attn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// Cuts each KV head of a sequence into a grid of pieces, by rows and by keys, where there are too
// few heads for the threads. Pieces that share rows or keys add to separate copies of the sums, or
// else take turns, in rounds. The cut depends on the lengths and the thread count alone, so a
// call's bits are repeatable.
#include "attention/backward/cpu/pieces.h"

#include "cpu/parallel.h"
#include "cpu/scratch.h"

namespace flashmoon {
namespace attn {
namespace {

// Less work than this, in multiply-adds, is done before another thread could join in.
constexpr double kBackwardWorkPerThread = 200'000;
constexpr double kPiecesPerThread = 2;
// Heads stay whole if that leaves no thread more than this much of its share.
constexpr double kTolerableImbalance = 1.1;
// A shorter side would not repay the preparing of the other.
constexpr int64_t kLeastSide = 64;
// For a call's further copies of sums.
constexpr double kMostCopiedFloats = 8 << 20;
// The rows or keys that a thread writes at a time, about.
constexpr int64_t kWrittenAtOnce = 256;

/// One side of a grid, which has `copies` of the other side's sums, and `rounds` parts for each.
struct Side {
  int64_t size = 0;
  /// The floats of one copy of this side's sums, for one head.
  int64_t floats = 0;
  int64_t copies = 1;
  int64_t part_size = 0;

  Range part(int64_t index) const {
    return Range{index * part_size, (index + 1) * part_size} & Range{0, size};
  }
};

struct Grid {
  Sequence sequence;
  Side rows, keys;
  /// Multiply-adds for each KV head, if all rows saw as many keys as the last.
  double work = 0;
  int64_t rounds = 1;
  /// Where its shared sums start.
  int64_t first_float = 0;

  int64_t row_copies() const { return keys.copies * rounds > 1 ? keys.copies : 0; }
  int64_t key_copies() const { return rows.copies * rounds > 1 ? rows.copies : 0; }
  int64_t head_floats() const { return row_copies() * rows.floats + key_copies() * keys.floats; }
};

/// Makes about `wanted` pieces a round, with at most `room` floats of further copies.
void divide(Grid& grid, double wanted, double room) {
  Side& rows = grid.rows;
  Side& keys = grid.keys;
  const auto can_grow = [&](const Side& side) {
    return (side.copies + 1) * grid.rounds * kLeastSide <= side.size;
  };
  while (static_cast<double>(rows.copies * keys.copies * grid.rounds) < wanted &&
         (can_grow(rows) || can_grow(keys))) {
    const bool prefers_rows = rows.copies * keys.floats <= keys.copies * rows.floats;
    ++(can_grow(rows) && (prefers_rows || !can_grow(keys)) ? rows : keys).copies;
    if (static_cast<double>((rows.copies - 1) * keys.floats + (keys.copies - 1) * rows.floats) >
        room) {
      rows.copies = keys.copies = 1;
      ++grid.rounds;
    }
  }
}

class BackwardWork {
 public:
  BackwardWork(const HostBackward& call, const BackwardKernel& kernel, int64_t pieces_each)
      : call_(call), kernel_(kernel), layout_(kernel.layout) {
    double work = 0;
    for (int64_t index = 0; index < call.batch; ++index) work += add_grid(sequence_at(call, index));
    work *= static_cast<double>(call.kv_heads);
    threads_ = static_cast<int>(
        std::clamp<double>(work / kBackwardWorkPerThread, 1, cpu::resolve_threads(call.threads)));
    // Causal leaves half of a grid's pieces empty.
    const double pieces =
        threads_ == 1 ? 0 : kPiecesPerThread * threads_ * (call.is_uneven() ? 2 : 1);
    int64_t floats = 0;
    for (Grid& grid : grids_) {
      const double share = grid.work / std::max(work, 1.0);
      const double heads_each = 1 / (share * threads_);
      const bool is_even = std::ceil(heads_each - 1e-6) < kTolerableImbalance * heads_each;
      // A whole number must not be rounded up for its last digit.
      divide(grid,
             pieces_each > 0 ? static_cast<double>(pieces_each)
             : is_even       ? 1
                             : share * pieces - 1e-6,
             share * kMostCopiedFloats);
      grid.rows.part_size =
          round_up(ceil_div(grid.rows.size, grid.rows.copies * grid.rounds), layout_.width);
      grid.keys.part_size =
          round_up(ceil_div(grid.keys.size, grid.keys.copies * grid.rounds), layout_.block_keys);
      grid.first_float = std::exchange(floats, floats + call.kv_heads * grid.head_floats());
      rounds_ = std::max(rounds_, grid.rounds);
    }
    sums_ = cpu::call_scratch().arrays(floats)[0];
    if (call.mask) mask_.emplace(call, threads_);
  }

  void run() const {
    for (int64_t round = 0; round < rounds_; ++round) {
      const std::vector<Place> places = places_in(round);
      cpu::parallel_for(threads_, std::ssize(places),
                        [&](int64_t index) { add(places[index], round == 0); });
    }
    const std::vector<Ending> endings = all_endings();
    cpu::parallel_for(threads_, std::ssize(endings) * call_.kv_heads, [&](int64_t index) {
      write(endings[index / call_.kv_heads], index % call_.kv_heads);
    });
    if (const auto& dsinks = call_.dsinks) {
      cpu::parallel_for(threads_, call_.heads, [&](int64_t head) {
        store_element(address_of(*dsinks, head), DType::f32, dsink_of(call_, head));
      });
    }
  }

 private:
  /// Of a piece in its grid.
  struct Place {
    const Grid* grid;
    int64_t kv_head, row_part, key_part;
    double pairs;
  };

  /// Rows or keys that no piece writes: their sums are shared, or they are padding.
  struct Ending {
    const Grid* grid;
    bool has_keys;
    Range range;
  };

  /// Returns its work.
  double add_grid(const Sequence& sequence) {
    const int64_t rows = call_.packed_rows(sequence);
    const int64_t seen = std::min(sequence.keys, call_.left + call_.right + 1);
    const double work = static_cast<double>(rows) *
                        static_cast<double>(seen * (3 * call_.depth + 2 * call_.value_depth));
    grids_.push_back({sequence,
                      {rows, layout_.of_rows(rows)},
                      {sequence.keys, layout_.of_keys(sequence.keys)},
                      work});
    return work;
  }

  /// A round takes every `rounds`-th diagonal of a grid. The largest pieces come first.
  std::vector<Place> places_in(int64_t round) const {
    std::vector<Place> places;
    for (const Grid& grid : grids_) {
      for (int64_t row = 0; round < grid.rounds && row < grid.rows.copies * grid.rounds; ++row) {
        for (int64_t key = (row + round) % grid.rounds; key < grid.keys.copies * grid.rounds;
             key += grid.rounds) {
          const double pairs = pairs_in(grid.sequence, grid.rows.part(row), grid.keys.part(key));
          for (int64_t head = 0; head < call_.kv_heads; ++head)
            places.push_back({&grid, head, row, key, pairs});
        }
      }
    }
    std::ranges::sort(places, std::greater(), &Place::pairs);
    return places;
  }

  /// An estimate, from the middle row.
  double pairs_in(const Sequence& sequence, Range rows, Range keys) const {
    if (rows.empty()) return 0;
    const Range seen =
        keys & call_.visible_keys((rows.begin + rows.end) / 2 / call_.group(), sequence);
    return static_cast<double>(rows.size()) *
           static_cast<double>(std::max<int64_t>(seen.size(), 0));
  }

  /// From this row's or key's on.
  Copies row_sums(const Grid& grid, int64_t kv_head, int64_t row) const {
    return {sums_ + grid.first_float + kv_head * grid.head_floats() + layout_.of_rows(row),
            grid.row_copies(), grid.rows.floats};
  }
  Copies key_sums(const Grid& grid, int64_t kv_head, int64_t key) const {
    return {row_sums(grid, kv_head, 0).first + grid.row_copies() * grid.rows.floats +
                layout_.of_keys(key),
            grid.key_copies(), grid.keys.floats};
  }

  /// The first round meets every part of every copy once.
  void add(const Place& place, bool is_first_round) const {
    const Grid& grid = *place.grid;
    const Range rows = grid.rows.part(place.row_part);
    const Range keys = grid.keys.part(place.key_part);
    const auto own = [&](Copies copies, int64_t other_part, int64_t floats) {
      float* const sums = copies.first + other_part / grid.rounds * copies.pitch;
      if (is_first_round) std::fill_n(sums, floats, 0.0F);
      return sums;
    };
    Piece piece{{grid.sequence, place.kv_head, rows, keys, mask_ ? &*mask_ : nullptr, {}}};
    if (grid.row_copies() > 0 && !rows.empty()) {
      piece.row_sums = own(row_sums(grid, place.kv_head, rows.begin), place.key_part,
                           layout_.of_rows(rows.size()));
    }
    if (grid.key_copies() > 0 && !keys.empty()) {
      piece.key_sums = own(key_sums(grid, place.kv_head, keys.begin), place.row_part,
                           layout_.of_keys(keys.size()));
    }
    kernel_.add(call_, piece);
  }

  std::vector<Ending> all_endings() const {
    std::vector<Ending> endings;
    const auto add_all = [&](const Grid& grid, bool has_keys, Range all) {
      const int64_t step = round_up(kWrittenAtOnce, has_keys ? layout_.block_keys : layout_.width);
      for (int64_t first = all.begin; first < all.end; first += step) {
        endings.push_back({&grid, has_keys, Range{first, first + step} & all});
      }
    };
    for (const Grid& grid : grids_) {
      const int64_t next = grid.sequence.index + 1;
      const bool is_followed = call_.kv_offsets && next < call_.batch;
      const int64_t keys_end = is_followed ? grids_[next].sequence.first_key : call_.keys;
      if (grid.row_copies() > 0) add_all(grid, false, {0, grid.rows.size});
      if (grid.key_copies() > 0) add_all(grid, true, {0, grid.keys.size});
      add_all(grid, false, {grid.rows.size, grid.sequence.padded_queries * call_.group()});
      add_all(grid, true, {grid.keys.size, keys_end - grid.sequence.first_key});
    }
    return endings;
  }

  void write(const Ending& ending, int64_t kv_head) const {
    const auto& [grid, has_keys, range] = ending;
    const Task task{grid->sequence, kv_head, range, range, nullptr, {}};
    if (has_keys) {
      write_dkv(call_, task, layout_,
                range.begin < grid->keys.size ? key_sums(*grid, kv_head, range.begin) : Copies{});
    } else {
      write_dq(call_, task, layout_,
               range.begin < grid->rows.size ? row_sums(*grid, kv_head, range.begin) : Copies{});
    }
  }

  const HostBackward& call_;
  const BackwardKernel& kernel_;
  const SumsLayout& layout_;
  std::vector<Grid> grids_;
  int threads_ = 1;
  int64_t rounds_ = 1;
  float* sums_ = nullptr;
  std::optional<MaskSummary> mask_;
};

BackwardKernel choose_backward_kernel(const HostBackward& call) {
  if constexpr (cpu::kMayHaveMatrixUnits) {
    const bool gives_f16 =
        call.dq.dtype == DType::f16 || call.dk.dtype == DType::f16 || call.dv.dtype == DType::f16;
    if (may_round_to_bf16(call) && !gives_f16) return matrix_backward(call);
  }
  return exact_backward(call);
}

}  // namespace

void run_backward_on_cpu(const HostBackward& call, const Tuning& tuning) {
  if (call.q.elements() > 0) {
    const BackwardKernel kernel = choose_backward_kernel(call);
    return BackwardWork(call, kernel, tuning.splits).run();
  }
  const float zero = 0;
  call.for_each_output([&](const char*, const MutableTensorView& gradient) {
    copy(gradient, broadcast(TensorView(&zero, {1}), gradient.shape));
  });
}

}  // namespace attn

void attention_backward_into(const GradientViews& gradients, const BackwardInputs& inputs,
                             const AttentionOptions& options) {
  attn::run_backward_on_cpu(attn::validate_backward_on_host(gradients, inputs, options));
}

Gradients attention_backward(const BackwardInputs& inputs, const AttentionOptions& options) {
  Gradients gradients = attn::gradients_for(inputs, options);
  attention_backward_into(gradients.views(), inputs, options);
  return gradients;
}

}  // namespace flashmoon

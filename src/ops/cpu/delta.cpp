// GatedDelta. A task takes one key head of one sequence with the value heads that share it, so no
// other touches its part of a state or a tail. It cuts the rows into runs, which end where one
// saves.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/delta.cpp"
#include <hwy/foreach_target.h>

#include "ops/cpu/delta_rule-inl.h"

HWY_BEFORE_NAMESPACE();
namespace flashmoon::ops::HWY_NAMESPACE {
namespace {

/// A shorter run would not repay transposing its state.
constexpr int64_t kLeastChunkedRows = 8;
/// A head's parts of the rows lie too far apart for the CPU to fetch them ahead by itself.
constexpr int64_t kRowsAhead = 4;

class DeltaTask {
 public:
  DeltaTask(const GatedDelta& op, int64_t sequence, int64_t key_head)
      : op_(op),
        heads_(op),
        rows_(rows_of(op.rows, sequence)),
        key_head_(key_head),
        latest_(integer(op.rows.loads, sequence)),
        chunk_{heads_.key_depth, heads_.value_depth},
        state_size_(heads_.key_depth * round_up(heads_.value_depth, kPanel)) {
    std::tie(chunk_.probes, chunk_.values, key_panel_, overlaps_, norm_, tail_, working_) =
        std::tuple_cat(cpu::task_scratch().arrays(
            2 * kChunkRows * chunk_.key_pitch(), kChunkRows * chunk_.value_pitch(),
            heads_.key_depth * kPanel, 2 * kChunkRows * kPanel, heads_.value_depth,
            (heads_.taps - 1) * heads_.channels(), heads_.group() * state_size_));
    widen_vector(op.norm.weight, norm_);
  }

  void run() {
    load_tail();
    for (int64_t begin = rows_.begin, t = begin; t < rows_.end; ++t) {
      const int64_t save = integer(op_.rows.saves, t);
      if (save < 0 && t + 1 < rows_.end) continue;
      const Range run{std::exchange(begin, t + 1), t + 1};
      run.size() < kLeastChunkedRows ? run_by_rows(run, save) : run_by_chunks(run, save);
      if (save >= 0) save_tail(t, save);
      latest_ = save;
    }
  }

 private:
  int64_t head(int64_t member) const { return heads_.value_head(key_head_, member); }
  float* working(int64_t member) const { return working_ + member * state_size_; }

  /// Row t before the convolution. Those before the sequence's first are its loaded tail.
  const float* input(int64_t t) const {
    if (t >= rows_.begin) return floats(op_.qkv, t);
    return tail_ + (t - rows_.begin + heads_.taps - 1) * heads_.channels();
  }

  /// Copies the task's channels of a row, or zeros.
  void copy_channels(const float* from, float* to) const {
    const auto copy = [&](Range part) {
      from ? std::copy_n(from + part.begin, part.size(), to + part.begin)
           : std::fill_n(to + part.begin, part.size(), 0.0F);
    };
    copy(heads_.queries(key_head_));
    copy(heads_.keys(key_head_));
    for (int64_t member = 0; member < heads_.group(); ++member) copy(heads_.values(head(member)));
  }

  void load_tail() const {
    for (int64_t j = 0; j < heads_.taps - 1; ++j) {
      copy_channels(latest_ < 0 ? nullptr : floats(op_.tails, latest_, j),
                    tail_ + j * heads_.channels());
    }
  }

  void save_tail(int64_t t, int64_t save) const {
    for (int64_t j = 0; j < heads_.taps - 1; ++j) {
      copy_channels(input(t + 2 - heads_.taps + j), floats(op_.tails, save, j));
    }
  }

  /// Returns the squared length of what it writes.
  float convolve(int64_t t, Range channels, float* out) const {
    const int64_t taps = heads_.taps;
    const int64_t size = channels.size();
    std::array<const float*, kMaxTaps> inputs, weights;
    for (int64_t tap = 0; tap < taps; ++tap) {
      inputs[tap] = input(t + 1 - taps + tap) + channels.begin;
      weights[tap] = floats(op_.convolution, tap) + channels.begin;
    }
    const float* ahead = input(std::min(t + kRowsAhead, rows_.end - 1)) + channels.begin;
    for (int64_t i = 0; i < size; i += kLanes) {
      hwy::Prefetch(ahead + i);
      Vec sum = splat(0);
      for (int64_t tap = 0; tap < taps; ++tap) {
        sum = mul_add(load_within(inputs[tap], i, size), load_within(weights[tap], i, size), sum);
      }
      store(sum, out + i);
    }
    Vec squares = splat(0);
    for (int64_t i = 0; i < size; i += kLanes) {
      const Vec values = silu(load(out + i));
      store(values, out + i);
      squares = mul_add(values, values, squares);
    }
    return hn::ReduceSum(kFloats, squares);
  }

  void convolve_to_length(int64_t t, Range channels, double length, float* out) const {
    const double scale = length / std::sqrt(convolve(t, channels, out) + kLengthEpsilon);
    for (int64_t i = 0; i < channels.size(); i += kLanes) {
      store(hn::Mul(load(out + i), splat(static_cast<float>(scale))), out + i);
    }
  }

  void read_probes(Range rows) {
    chunk_.rows = rows.size();
    for (int64_t i = 0; i < rows.size(); ++i) {
      convolve_to_length(rows.begin + i, heads_.keys(key_head_), 1, chunk_.key(i));
      convolve_to_length(rows.begin + i, heads_.queries(key_head_), 1 / std::sqrt(heads_.key_depth),
                         chunk_.query(i));
    }
  }

  void read_values(Range rows, int64_t h) {
    for (int64_t i = 0, t = rows.begin; t < rows.end; ++i, ++t) {
      convolve(t, heads_.values(h), chunk_.value(i));
      const float a = floats(op_.a, t)[h] + floats(op_.decay, 1)[h];
      const float softplus = std::max(a, 0.0F) + std::log1p(std::exp(-std::abs(a)));
      chunk_.kept[i] = unless_negligible(std::exp(floats(op_.decay, 0)[h] * softplus));
      chunk_.written[i] = 1 / (1 + std::exp(-floats(op_.b, t)[h]));
    }
  }

  void write_outputs(Range rows, int64_t h) const {
    const int64_t depth = heads_.value_depth;
    for (int64_t t = rows.begin; t < rows.end; ++t) {
      const int64_t later = std::min(t + kRowsAhead, rows_.end - 1);
      for (int64_t i = h * depth; i < (h + 1) * depth; i += cpu::kLineFloats) {
        hwy::Prefetch(floats(op_.gate, later) + i);
        hwy::Prefetch(floats(op_.out, later) + i);
      }
      float* answer = chunk_.value(t - rows.begin);
      normalize(answer, depth, norm_, op_.norm.epsilon, answer);
      multiply_by_silu(floats(op_.gate, t) + h * depth, answer, depth,
                       floats(op_.out, t) + h * depth);
    }
  }

  void run_by_rows(Range run, int64_t save) {
    for (int64_t t = run.begin; t < run.end; ++t) {
      read_probes({t, t + 1});
      for (int64_t member = 0; member < heads_.group(); ++member) {
        const int64_t h = head(member);
        float* state = save < 0 ? working(member) : floats(op_.states, save, h);
        const bool loads = t == run.begin && latest_ >= 0;
        if (t == run.begin && !loads) std::fill_n(state, op_.states.shape[2], 0.0F);
        read_values({t, t + 1}, h);
        advance_row(chunk_, 0, loads ? floats(op_.states, latest_, h) : state, state);
        write_outputs({t, t + 1}, h);
      }
    }
  }

  void run_by_chunks(Range run, int64_t save) {
    std::fill_n(working_, heads_.group() * state_size_, 0.0F);
    for (int64_t member = 0; latest_ >= 0 && member < heads_.group(); ++member) {
      to_panels(chunk_, floats(op_.states, latest_, head(member)), working(member));
    }
    for (int64_t first = run.begin; first < run.end; first += kChunkRows) {
      const Range rows = Range{first, first + kChunkRows} & run;
      read_probes(rows);
      transpose(chunk_.probes, 2 * chunk_.key_pitch(), rows.size(), heads_.key_depth, key_panel_,
                kPanel);
      probe(chunk_, key_panel_, overlaps_);
      for (int64_t member = 0; member < heads_.group(); ++member) {
        read_values(rows, head(member));
        advance_chunk(chunk_, overlaps_, working(member));
        write_outputs(rows, head(member));
      }
    }
    for (int64_t member = 0; save >= 0 && member < heads_.group(); ++member) {
      from_panels(chunk_, working(member), floats(op_.states, save, head(member)));
    }
  }

  const GatedDelta& op_;
  DeltaHeads heads_;
  Range rows_;
  int64_t key_head_;
  /// The state that holds what came before the next run, or -1 for zeros.
  int64_t latest_;
  DeltaChunk chunk_;
  int64_t state_size_;
  float *key_panel_, *overlaps_, *norm_, *tail_, *working_;
};

void delta_task(const GatedDelta& op, int64_t sequence, int64_t key_head) {
  DeltaTask(op, sequence, key_head).run();
}

}  // namespace
}  // namespace flashmoon::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace flashmoon::ops {

HWY_EXPORT(delta_task);

void run_on_cpu(const GatedDelta& op, int threads) {
  const auto kernel = HWY_DYNAMIC_POINTER(delta_task);
  cpu::parallel_stream(threads, op.rows.loads.shape[0] * op.key_heads, [&](int64_t task) {
    const int64_t sequence = task / op.key_heads;
    if (!rows_of(op.rows, sequence).empty()) kernel(op, sequence, task % op.key_heads);
  });
  for (int64_t t = first_padding_row(op.rows); t < op.out.shape[0]; ++t) {
    std::fill_n(floats(op.out, t), op.out.shape[1], 0.0F);
  }
}

}  // namespace flashmoon::ops
#endif

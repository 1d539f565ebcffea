// Reads the input as the choices of one call. Each tensor has an allocation of exactly its extent,
// so that ASan sees any stray access. A valid call on moderate numbers must match the oracle.
#include <bitset>
#include <cmath>
#include <deque>
#include <limits>
#include <random>
#include <vector>

#include "attention/backward/cpu/pieces.h"
#include "core/element.h"
#include "core/message.h"
#include "flashmoon/kv_cache.h"
#include "support.h"

namespace flashmoon::fuzz {
namespace {

// Gradients are sums over up to a few hundred rows.
constexpr double kGradientTolerance = 5e-4;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int64_t kMaxTensorBytes = 1 << 16;
constexpr double kMaxWork = 150'000;

class ChosenCall {
 public:
  /// Throws if the choices make a layout that cannot exist.
  explicit ChosenCall(std::string_view input) : input_(input), engine_(byte() + 1) {
    tame = !rarely();
    const int64_t batch = size(3);
    const int64_t kv_heads = size(3);
    const int64_t heads =
        rarely() ? size(8) : std::clamp<int64_t>(kv_heads, 0, 3) * (1 + byte() % 4);
    const int64_t queries = size(70);
    int64_t keys = size(256);
    const int64_t depth = size(70);
    const int64_t value_depth = size(70);
    // One byte chooses among packing, pages, query lengths, 8 bits and ALiBi.
    const std::bitset<8> has(byte());
    const int64_t q_batch = has[0] ? 1 : batch;
    Shape cache{has[1] ? 1 : batch, kv_heads, keys, depth};
    if (has[0]) options.q_offsets = offsets(batch, queries);
    if (has[1]) options.kv_offsets = offsets(batch, keys);
    if (has[2] && (!has[1] || rarely())) {
      const int64_t slots = size(9);
      cache = {size(5), kv_heads, size(20), depth};
      options.page_table = integers({batch, slots}, cache[0] - 1);
      keys = std::clamp<int64_t>(slots, 0, 9) * std::clamp<int64_t>(cache[2], 0, 20);
    }
    if (has[3]) options.q_lengths = integers({batch}, has[0] ? 1 : queries);
    if (has[4])
      options.alibi_slopes =
          tensor(float_type(), flag() ? Shape{heads} : Shape{batch, heads}, 0, 0.01);
    q = tensor(float_type(), {q_batch, heads, queries, depth});
    k = cache_tensor(cache, has[5], options.k_scales);
    cache[3] = value_depth;
    v = cache_tensor(cache, has[6], options.v_scales);
    out = rarely() ? q : tensor(float_type(), {q_batch, heads, queries, value_depth});
    appends = has[7];

    options.causal = flag();
    if (byte() % 4 == 3) {
      options.dropout = number({0.1, 0.5, 1.0});
      if (!rarely()) options.seed = byte();
    }
    if (flag()) options.scale = number({0.0, 0.1, -0.2});
    if (flag()) options.softcap = number({0.5, 30.0, 1e4});
    if (flag()) options.window_left = size(256) - 1;
    if (flag()) options.window_right = size(256) - 1;
    if (flag()) options.sinks = tensor(float_type(), {heads});
    if (flag()) options.lse = tensor(DType::f32, {q_batch, heads, queries});
    if (flag()) options.mask = mask({batch, heads, queries, keys});
    if (flag()) options.kv_lengths = integers({batch}, has[1] ? 3 : keys);
    options.block_rows = hint();
    options.block_cols = hint();
    options.threads = rarely() ? pick({-1, 0, 2, 3}) : 1;
    using Kernel = attn::Tuning::Kernel;
    if (flag()) tuning = {pick({Kernel::prefill, Kernel::decode}), byte() % 9};
  }

  MutableTensorView q, k, v, out;
  AttentionOptions options;
  std::optional<attn::Tuning> tuning;
  bool appends = false;  ///< Whether q and out also go into k and v as new rows.
  bool tame = true;      ///< Whether the result is defined to f32's precision.

 private:
  /// Zeros, once the input runs out, choose the plainest call.
  int byte() { return at_ < input_.size() ? static_cast<std::uint8_t>(input_[at_++]) : 0; }
  bool flag() { return byte() % 2 == 1; }
  bool rarely() { return byte() >= 250; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[byte() % choices.size()];
  }

  int64_t extreme() {
    return pick<int64_t>({0, 0, 0, -1, 1025, 1 << 29, (1 << 29) + 1, int64_t{1} << 32,
                          int64_t{1} << 55, -(int64_t{1} << 55), INT64_MAX, INT64_MIN + 1});
  }
  int64_t size(int most) { return rarely() ? extreme() : 1 + byte() % most; }
  int hint() { return rarely() ? pick({-1, 5000, INT32_MAX}) : byte(); }

  double number(std::initializer_list<double> moderate) {
    return tame ? pick(moderate) : pick({1.0, -1.0, 1e-38, 1e-45, 3e38, 1e300, kInfinity, kNan});
  }

  DType float_type() { return pick({DType::f32, DType::f16, DType::bf16}); }

  /// Axes in any order, each of them dense, padded, reversed or repeated.
  Strides strides_for(const Shape& shape) {
    Strides strides = shape;
    const int turn = byte();
    int64_t span = 1;
    for (int step = shape.rank() - 1; step >= 0; --step) {
      const int axis = (step + turn) % shape.rank();
      const int64_t stride = span + pick({0, 0, 1, 3});
      strides[axis] = rarely() ? extreme() : stride * pick({1, 1, 1, 1, 1, -1, 0});
      if (strides[axis] != 0) span = stride * std::clamp<int64_t>(shape[axis], 1, 2000);
    }
    return strides;
  }

  /// The type and the shape are sometimes not those asked for. One that is too large has no data.
  MutableTensorView tensor(DType dtype, Shape shape, double hidden_share = 0,
                           double size_of_values = 1) {
    if (rarely()) dtype = static_cast<DType>(byte() % (static_cast<int>(DType::i8) + 1));
    if (rarely()) shape[byte() % shape.rank()] = size(4);
    if (rarely()) shape = Shape(std::span(shape.begin(), byte() % shape.rank()));
    MutableTensorView view(nullptr, dtype, shape);
    if (flag()) view = {nullptr, dtype, shape, strides_for(shape)};
    const Range extent = byte_extent(view);
    if (extent.empty() || extent.size() > kMaxTensorBytes) return view;

    const int misalignment = rarely() ? byte() % 4 : 0;
    std::byte* first = memory_.emplace_back(misalignment + extent.size()).data() + misalignment;
    view.data = first - extent.begin;
    for (int64_t at = 0; at < extent.size(); at += size_of(dtype)) {
      store_element(first + at, dtype, size_of_values * element(dtype, hidden_share));
    }
    return view;
  }

  double element(DType dtype, double hidden_share) {
    const auto uniform = [&] { return static_cast<double>(engine_()) / std::minstd_rand::max(); };
    if (uniform() < hidden_share) return dtype == DType::boolean ? 0 : -kInfinity;
    constexpr std::array kWild{kNan, kInfinity, -kInfinity, 3e38, -3e38, 1e-40};
    return tame || uniform() < 0.9 ? 2 * uniform() - 1 : kWild[engine_() % kWild.size()];
  }

  TensorView mask(Shape scores) {
    for (int axis = 0; axis < 4; ++axis) scores[axis] = flag() ? 1 : scores[axis];
    const Shape shape(std::span(scores.begin() + byte() % 4, scores.end()));
    const DType dtype = flag() ? DType::boolean : float_type();
    return tensor(dtype, shape, pick({0.0, 0.3, 0.97, 1.0}));
  }

  MutableTensorView cache_tensor(Shape shape, bool is_8_bit, std::optional<TensorView>& scales) {
    if (!is_8_bit) return tensor(float_type(), shape);
    const MutableTensorView levels = tensor(DType::i8, shape, 0, 129);
    shape[3] = flag() ? shape[3] / 16 : 1;
    scales = tensor(float_type(), shape, 0, 0.01);
    return levels;
  }

  /// `next()` gives all but a rare one, in the order of their addresses.
  TensorView integers_from(const Shape& shape, const auto& next) {
    const MutableTensorView view = tensor(pick({DType::i32, DType::i64}), shape);
    if (view.data == nullptr) return view;
    const Range extent = byte_extent(view);
    for (int64_t at = extent.begin; at < extent.end; at += size_of(view.dtype)) {
      const int64_t value = rarely() ? extreme() : next();
      store_element(static_cast<std::byte*>(view.data) + at, view.dtype,
                    static_cast<double>(value));
    }
    return view;
  }

  TensorView integers(const Shape& shape, int64_t most) {
    return integers_from(shape, [&] { return std::min<int64_t>(byte(), most); });
  }

  TensorView offsets(int64_t batch, int64_t rows) {
    int64_t next = 0;
    return integers_from({std::clamp<int64_t>(batch, 0, 3) + 1}, [&] {
      return std::exchange(next, std::min(next + byte() % 64, std::max<int64_t>(rows, 0)));
    });
  }

  std::string_view input_;
  std::size_t at_ = 0;
  std::minstd_rand engine_;
  std::deque<std::vector<std::byte>> memory_;
};

/// Repeated axes let a valid call be far larger than its memory.
double work_of(const ChosenCall& call) {
  const auto count = [](int64_t size) { return static_cast<double>(std::max<int64_t>(size, 1)); };
  const int64_t keys = call.k.shape.rank() == 4 ? call.k.shape[2] : 1;
  const int64_t pages = call.options.page_table ? call.options.page_table->elements() : 1;
  return count(call.q.elements() + call.out.elements()) * count(keys) * count(pages);
}

void check_close(const TensorView& actual, const Tensor& expected, double tolerance = 2e-5) {
  const double last_place = actual.dtype == DType::f32 ? 0 : 0x1p-7;
  const Tensor wide = convert(actual, DType::f64);
  const double* value = wide.values<double>().data();
  for (const double wanted : expected.values<double>()) {
    if (*value != wanted &&
        !(std::abs(*value - wanted) < tolerance + last_place * std::abs(*value))) {
      check(false, concat("got ", *value, " where the oracle has ", wanted));
    }
    ++value;
  }
}

void compute(const ChosenCall& call) {
  const auto& [q, k, v] = std::tie(call.q, call.k, call.v);
  if (call.tuning) {
    attn::run_on_cpu(attn::validate_on_host(call.out, q, k, v, call.options), *call.tuning);
  } else {
    attention_into(call.out, q, k, v, call.options);
  }
}

void compare_with_oracle(const ChosenCall& call) {
  Tensor lse(DType::f64, {call.q.shape[0], call.q.shape[1], call.q.shape[2]});
  AttentionOptions options = call.options;
  options.lse = lse;
  check_close(call.out, reference::attention(call.q, call.k, call.v, options));
  if (call.options.lse) check_close(*call.options.lse, lse);
}

/// The output serves as its own gradient.
void differentiate(const ChosenCall& call, const TensorView& lse) {
  const BackwardInputs inputs{call.q, call.k, call.v, call.out, lse, call.out};
  Gradients actual = attn::gradients_for(inputs, call.options);
  attn::run_backward_on_cpu(attn::validate_backward_on_host(actual.views(), inputs, call.options),
                            call.tuning.value_or(attn::Tuning{}));
  if (!call.tame || call.out.dtype != DType::f32) return;
  const Gradients expected = reference::attention_backward(inputs, call.options);
  check_close(actual.dq, expected.dq, kGradientTolerance);
  check_close(actual.dk, expected.dk, kGradientTolerance);
  check_close(actual.dv, expected.dv, kGradientTolerance);
}

/// Only ASan judges this one.
void append(const ChosenCall& call) {
  const AttentionOptions& o = call.options;
  const auto writable =
      [](const std::optional<TensorView>& view) -> std::optional<MutableTensorView> {
    if (!view) return std::nullopt;
    return MutableTensorView(const_cast<void*>(view->data), view->dtype, view->shape,
                             view->strides);
  };
  const auto kv_heads = [&](const TensorView& rows) { return rows.slice(1, 0, call.k.shape[1]); };
  append_kv(call.k, call.v, kv_heads(call.q), kv_heads(call.out),
            {o.kv_lengths, o.q_lengths, o.q_offsets, o.kv_offsets, o.page_table,
             writable(o.k_scales), writable(o.v_scales)});
}

}  // namespace

void run(std::string_view input) {
  std::optional<ChosenCall> call;
  if (!accepted([&] { call.emplace(input); })) return;
  if (work_of(*call) > kMaxWork) {
    // Validation reads every index.
    bool has_many = false;
    attn::Placement<TensorView>::for_each_index(call->options, [&](const char*, const auto& view) {
      has_many |= view && (view->elements() > 2000 || view->shape[0] > 2000);
    });
    if (has_many) return;
    accepted([&] { attn::validate_on_host(call->out, call->q, call->k, call->v, call->options); });
  } else if (accepted([&] { compute(*call); })) {
    if (call->tame) compare_with_oracle(*call);
    if (const auto& lse = call->options.lse;
        lse && static_cast<double>(call->k.elements() + call->v.elements()) < kMaxWork)
      accepted([&] { differentiate(*call, *lse); });
    if (call->appends) accepted([&] { append(*call); });
  }
}

}  // namespace flashmoon::fuzz

// Reads the input as the choices of one call. Each tensor has an allocation of exactly its extent,
// so that ASan sees any stray access. A valid call on moderate numbers must match the oracle.
#include <cmath>
#include <deque>
#include <limits>
#include <random>
#include <vector>

#include "attention/cpu/kernels.h"
#include "core/element.h"
#include "core/message.h"
#include "support.h"

namespace flashmoon::fuzz {
namespace {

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
    const int64_t keys = size(256);
    const int64_t depth = size(70);
    const int64_t value_depth = size(70);
    q = tensor(float_type(), {batch, heads, queries, depth});
    k = tensor(float_type(), {batch, kv_heads, keys, depth});
    v = tensor(float_type(), {batch, kv_heads, keys, value_depth});
    out = rarely() ? q : tensor(float_type(), {batch, heads, queries, value_depth});

    options.causal = flag();
    if (flag()) options.scale = number({0.0, 0.1, -0.2});
    if (flag()) options.softcap = number({0.5, 30.0, 1e4});
    if (flag()) options.window_left = size(256) - 1;
    if (flag()) options.window_right = size(256) - 1;
    if (flag()) options.sinks = tensor(float_type(), {heads});
    if (flag()) options.lse = tensor(DType::f32, {batch, heads, queries});
    if (flag()) options.mask = mask({batch, heads, queries, keys});
    if (flag()) options.kv_lengths = lengths(batch, keys);
    options.block_rows = hint();
    options.block_cols = hint();
    options.threads = rarely() ? pick({-1, 0, 2, 3}) : 1;
    using Kernel = attn::Tuning::Kernel;
    if (flag()) tuning = {pick({Kernel::prefill, Kernel::decode}), byte() % 9};
  }

  MutableTensorView q, k, v, out;
  AttentionOptions options;
  std::optional<attn::Tuning> tuning;
  bool tame = true;  ///< Whether the result is defined to f32's precision.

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
  MutableTensorView tensor(DType dtype, Shape shape, double hidden_share = 0) {
    if (rarely()) dtype = static_cast<DType>(byte() % (static_cast<int>(DType::q4) + 1));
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
      store_element(first + at, dtype, element(dtype, hidden_share));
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

  TensorView lengths(int64_t batch, int64_t keys) {
    const MutableTensorView view = tensor(pick({DType::i32, DType::i64}), {batch});
    if (view.data == nullptr || view.shape.rank() != 1) return view;
    for (int64_t b = 0; b < std::min<int64_t>(view.shape[0], 4); ++b) {
      const int64_t length = rarely() ? extreme() : std::min<int64_t>(byte(), keys);
      store_element(address_of(view, b), view.dtype, static_cast<double>(length));
    }
    return view;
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
  return count(call.q.elements() + call.out.elements()) * count(keys);
}

void check_close(const TensorView& actual, const Tensor& expected) {
  const double last_place = actual.dtype == DType::f32 ? 0 : 0x1p-7;
  const Tensor wide = convert(actual, DType::f64);
  const double* value = wide.values<double>().data();
  for (const double wanted : expected.values<double>()) {
    if (*value != wanted && !(std::abs(*value - wanted) < 2e-5 + last_place * std::abs(*value))) {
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

}  // namespace

void run(std::string_view input) {
  std::optional<ChosenCall> call;
  if (!accepted([&] { call.emplace(input); })) return;
  if (work_of(*call) > kMaxWork) {
    // Validation reads every length.
    if (call->options.kv_lengths && call->options.kv_lengths->elements() > 2000) return;
    accepted([&] { attn::validate_on_host(call->out, call->q, call->k, call->v, call->options); });
  } else if (accepted([&] { compute(*call); }) && call->tame) {
    compare_with_oracle(*call);
  }
}

}  // namespace flashmoon::fuzz

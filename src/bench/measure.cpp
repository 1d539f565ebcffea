#include "bench/measure.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "core/element.h"
#include "core/message.h"
#include "core/stopwatch.h"
#include "cpu/matrix_units.h"
#include "cpu/parallel.h"
#include "cpu/target.h"
#include "gpu/waiting.h"

namespace flashmoon::bench {
namespace {

constexpr double kSampleSeconds = 0.02;
constexpr double kTotalSeconds = 0.4;
constexpr int64_t kRandomChunk = 1 << 16;

class RepeatingFile final : public llm::Source {
 public:
  RepeatingFile(Tensor period, int64_t size) : period_(std::move(period)), size_(size) {}

  int64_t size() const override { return size_; }

  Async<> read(int64_t offset, std::span<std::byte> bytes) const override {
    while (!bytes.empty()) {
      const auto rest = period_.bytes().subspan(offset % std::ssize(period_.bytes()));
      const std::size_t count = std::min(rest.size(), bytes.size());
      std::ranges::copy(rest.first(count), bytes.begin());
      bytes = bytes.subspan(count);
      offset = 0;
    }
    co_return;
  }

 private:
  Tensor period_;
  int64_t size_;
};

/// `run(n)` does n repeats and waits for them.
Async<double> median_of(const std::function<Async<>(int64_t)>& run, double sample_seconds) {
  co_await run(1);
  std::vector<double> samples;
  int64_t repeats = 1;
  for (double total = 0; total < kTotalSeconds;) {
    const Stopwatch sample;
    co_await run(repeats);
    const double seconds = sample.seconds();
    if (samples.empty() && seconds < sample_seconds) {
      repeats *= 2;
    } else {
      total += samples.emplace_back(seconds);
    }
  }
  std::ranges::sort(samples);
  co_return 1e3 * samples[samples.size() / 2] / static_cast<double>(repeats);
}

}  // namespace

std::string describe(const Target& target, int threads) {
  if (target) return concat("GPU: ", target->info().name, ", ", target->info().kind);
  const int count = cpu::resolve_threads(threads);
  std::string units;
  if constexpr (cpu::kMayHaveMatrixUnits) {
    if (const auto* chosen = cpu::matrix_units())
      units = concat(", matrix units (", chosen->name, ")");
  }
  return concat("CPU: ", cpu::simd_name(), units, ", ", count, count == 1 ? " thread" : " threads");
}

Tensor random_tensor(DType dtype, const Shape& shape, std::uint64_t seed, float deviation) {
  Tensor tensor(dtype, shape);
  const int64_t count = tensor.view().elements();
  const int64_t size = size_of(dtype);
  std::byte* bytes = tensor.bytes().data();
  cpu::parallel_for(cpu::resolve_threads(0), ceil_div(count, kRandomChunk), [&](int64_t chunk) {
    // Box-Muller, since std::normal_distribution differs between standard libraries.
    std::mt19937_64 engine((seed << 24) + chunk);
    const int64_t end = std::min(count, (chunk + 1) * kRandomChunk);
    for (int64_t i = chunk * kRandomChunk; i < end; i += 2) {
      const std::uint64_t bits = engine();
      const float uniform = static_cast<float>((bits >> 40) + 1) * 0x1p-24F;
      const float radius = deviation * std::sqrt(-2 * std::log(uniform));
      const float angle =
          static_cast<float>(bits & 0xffffff) * 0x1p-23F * std::numbers::pi_v<float>;
      store_element(bytes + i * size, dtype, radius * std::cos(angle));
      if (i + 1 < end) store_element(bytes + (i + 1) * size, dtype, radius * std::sin(angle));
    }
  });
  return tensor;
}

llm::StoredTensor random_stored(DType dtype, const Shape& shape, std::uint64_t seed,
                                float deviation) {
  // A prime, so that this many rows of a matrix all differ.
  constexpr int64_t kPeriod = 262'147;
  const int64_t count = Layout(dtype, shape).elements();
  Tensor period = random_tensor(dtype, {std::min(count, kPeriod)}, seed, deviation);
  return {std::make_shared<RepeatingFile>(std::move(period), count * size_of(dtype)), 0, dtype,
          shape};
}

double max_error(const TensorView& actual, const TensorView& expected, double relative) {
  require(actual.shape == expected.shape, "comparing shape ", actual.shape, " with ",
          expected.shape);
  const Tensor wide_actual = convert(actual, DType::f64);
  const Tensor wide_expected = convert(expected, DType::f64);
  const auto got = wide_actual.values<double>();
  const auto wanted = wide_expected.values<double>();
  double worst = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i]) continue;
    const double error = std::abs(got[i] - wanted[i]) - relative * std::abs(wanted[i]);
    if (std::isnan(error)) return HUGE_VAL;
    worst = std::max(worst, error);
  }
  return worst;
}

double median_milliseconds(const std::function<void()>& once) {
  const auto run = [&](int64_t repeats) -> Async<> {
    while (repeats-- > 0) once();
    co_return;
  };
  return median_of(run, kSampleSeconds).get();
}

Async<double> median_milliseconds(const gpu::Device& device,
                                  std::span<const gpu::Dispatch> dispatches) {
  // In several submits, so that the GPU works on one while the host encodes the next.
  constexpr int64_t kRepeatsPerSubmit = 64;
  const std::function<Async<>(int64_t)> run = [&](int64_t repeats) {
    for (; repeats > 0; repeats -= kRepeatsPerSubmit) {
      gpu::Pass pass;
      for (int64_t i = 0; i < std::min(repeats, kRepeatsPerSubmit); ++i) pass.dispatch(dispatches);
      device.submit(pass);
    }
    return gpu::sync(device);
  };
  // An idle GPU drops to a sixth of its clock, and needs steady work to come back.
  const Stopwatch warming;
  for (int64_t repeats = 1; warming.seconds() < 0.3; repeats *= 2) co_await run(repeats);
  co_return co_await median_of(run, std::max(kSampleSeconds, 10 * gpu::readback_seconds(device)));
}

}  // namespace flashmoon::bench

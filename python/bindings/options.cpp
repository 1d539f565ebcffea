#include "options.h"

#include <nanobind/stl/string_view.h>

#include <array>
#include <limits>

#include "attention/placement.h"
#include "core/message.h"
#include "core/precision.h"

namespace flashmoon::python {
namespace {

using enum DType;

constexpr std::array kFloats{f32, f16, bf16, f64};
constexpr std::array kMasks{boolean, f32, f16, bf16, f64};
constexpr std::array kCaches{i8, f32, f16, bf16, f64};
constexpr std::array kIntegers{i32, i64};

constexpr DTypes without_f64(DTypes dtypes) { return dtypes.first(dtypes.size() - 1); }

template <class Number>
Number number(std::string_view name, nb::handle value) {
  if (Number converted{}; nb::try_cast(value, converted)) return converted;
  const std::string given = concat("attention: ", name, " is ", nb::repr(value).c_str());
  if constexpr (std::integral<Number>) {
    require(!nb::isinstance<nb::int_>(value), given, ", outside 0..",
            std::numeric_limits<Number>::max());
  }
  throw nb::type_error(
      concat(given, ", but must be ", std::integral<Number> ? "an integer" : "a number").c_str());
}

Precision precision_of(nb::handle name) {
  if (nb::isinstance<nb::str>(name)) return precision_named(nb::cast<std::string_view>(name));
  throw nb::type_error(
      concat("attention: precision is ", nb::repr(name).c_str(), ", but must be a string").c_str());
}

/// Calls `read(name, value)` for each option that is no index, which returns whether it knows it.
void read_options(Loan& loan, const nb::dict& given, auto& options, const auto& read) {
  for (const auto [key, value] : given) {
    if (value.is_none()) continue;
    const auto name = nb::cast<std::string_view>(key);
    bool is_index = false;
    attn::Placement<TensorView>::for_each_index(options, [&](std::string_view own, auto& index) {
      if (name != own) return;
      index = loan.read(name, value, kIntegers);
      is_index = true;
    });
    if (!is_index && !read(name, value)) {
      throw nb::type_error(concat("there is no option '", name, "'").c_str());
    }
  }
}

}  // namespace

const Accepted kForKernels{without_f64(kFloats), without_f64(kMasks), without_f64(kCaches)};
const Accepted kForOracle{kFloats, kMasks, kCaches};

TensorView read_cache(Loan& loan, std::string_view name, nb::handle array, const nb::dict& given,
                      const Accepted& accepted) {
  const bool has_scales = !given.get(name == "k" ? "k_scales" : "v_scales", nb::none()).is_none();
  return loan.read(name, array, has_scales ? accepted.caches : accepted.floats);
}

AttentionOptions attention_options(Loan& loan, const nb::dict& given, const Accepted& accepted) {
  AttentionOptions options;
  read_options(loan, given, options, [&](std::string_view name, nb::handle value) {
    const auto is = [&](std::string_view own, auto& option, const auto& read) {
      if (name == own) option = read();
      return name == own;
    };
    const auto floats = [&] { return loan.read(name, value, accepted.floats); };
    const auto real = [&] { return number<double>(name, value); };
    const auto window = [&] { return number<std::int64_t>(name, value); };
    const auto count = [&] { return number<int>(name, value); };
    return is("causal", options.causal, [&] { return static_cast<bool>(nb::bool_(value)); }) ||
           is("scale", options.scale, real) || is("softcap", options.softcap, real) ||
           is("window_left", options.window_left, window) ||
           is("window_right", options.window_right, window) ||
           is("block_rows", options.block_rows, count) ||
           is("block_cols", options.block_cols, count) || is("threads", options.threads, count) ||
           is("precision", options.precision, [&] { return precision_of(value); }) ||
           is("mask", options.mask, [&] { return loan.read(name, value, accepted.masks); }) ||
           is("sinks", options.sinks, floats) || is("k_scales", options.k_scales, floats) ||
           is("v_scales", options.v_scales, floats) ||
           is("alibi_slopes", options.alibi_slopes, floats) ||
           is("dropout", options.dropout, real) ||
           is("seed", options.seed, [&] { return number<std::uint64_t>(name, value); }) ||
           is("step", options.step, [&] { return loan.read(name, value, kIntegers); });
  });
  return options;
}

AppendOptions append_options(Loan& loan, const nb::dict& given, const Accepted& accepted) {
  AppendOptions options;
  read_options(loan, given, options, [&](std::string_view name, nb::handle value) {
    if (name != "k_scales" && name != "v_scales") return false;
    (name == "k_scales" ? options.k_scales : options.v_scales) =
        loan.write(name, value, accepted.floats);
    return true;
  });
  return options;
}

}  // namespace flashmoon::python

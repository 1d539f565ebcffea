// flashmoon._native, which _native.pyi describes. Arguments arrive as they are, so that an error
// can name the one at fault. The package's Python gives the signatures and documents them.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <limits>

#include "arrays.h"
#include "attention/problem.h"
#include "core/message.h"
#include "core/precision.h"
#include "flashmoon/gpu_attention.h"

namespace flashmoon::python {
namespace {

constexpr std::array kFloats{DType::f32, DType::f16, DType::bf16};
constexpr std::array kFloatsAndF64{DType::f32, DType::f16, DType::bf16, DType::f64};
constexpr std::array kMasks{DType::boolean, DType::f32, DType::f16, DType::bf16};
constexpr std::array kMasksAndF64{DType::boolean, DType::f32, DType::f16, DType::bf16, DType::f64};
constexpr std::array kIntegers{DType::i32, DType::i64};

/// `out` and `lse`, which is None unless it was asked for.
using Results = std::pair<nb::object, nb::object>;

/// What computes: the oracle, a GPU, or else the CPU.
struct Backend {
  bool is_reference = false;
  std::optional<gpu::Device> gpu{};
};

/// A device warns from inside a call, where the GIL is released and nothing may be raised.
thread_local std::string held_warning;

void hold_warning(std::string_view warning) { held_warning = warning; }

void issue_held_warning() {
  if (held_warning.empty()) return;
  const std::string warning = std::exchange(held_warning, "");
  if (PyErr_WarnEx(PyExc_RuntimeWarning, warning.c_str(), 2) < 0) throw nb::python_error();
}

/// Backends are never freed: at exit, or in a forked child, the GPU's driver may be gone.
const Backend* open_backend(std::string_view device) {
  if (device == "reference") return new Backend{.is_reference = true};
  return new Backend{.gpu = gpu::Device::select(device, {.on_warning = hold_warning})};
}

template <class Number>
std::optional<Number> number(std::string_view name, nb::handle value) {
  if (value.is_none()) return std::nullopt;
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
  if (name.is_none()) return Precision::automatic;
  if (nb::isinstance<nb::str>(name)) return precision_named(nb::cast<std::string_view>(name));
  throw nb::type_error(
      concat("attention: precision is ", nb::repr(name).c_str(), ", but must be a string").c_str());
}

void compute(const Backend& backend, const MutableTensorView& out, const TensorView& q,
             const TensorView& k, const TensorView& v, const AttentionOptions& options) {
  const nb::gil_scoped_release unlocked;
  if (backend.is_reference) {
    attn::validate_on_host(out, q, k, v, options, attn::Method::oracle);
    copy(out, reference::attention(q, k, v, options));
  } else if (backend.gpu) {
    attention_into(*backend.gpu, out, q, k, v, options);
  } else {
    attention_into(out, q, k, v, options);
  }
}

Results attend(const Backend& backend, nb::handle q_array, nb::handle k_array, nb::handle v_array,
               nb::handle mask, nb::handle kv_lengths, nb::handle sinks, nb::handle out_array,
               bool return_lse, bool causal, nb::handle scale, nb::handle softcap,
               nb::handle window_left, nb::handle window_right, nb::handle block_rows,
               nb::handle block_cols, nb::handle threads, nb::handle precision) {
  const bool exact = backend.is_reference;
  const DTypes floats = exact ? DTypes(kFloatsAndF64) : kFloats;
  Loan loan("attention");
  const TensorView q = loan.read("q", q_array, floats);
  const TensorView k = loan.read("k", k_array, floats);
  const TensorView v = loan.read("v", v_array, floats);
  AttentionOptions options{
      .causal = causal,
      .scale = number<double>("scale", scale),
      .softcap = number<double>("softcap", softcap),
      .window_left = number<std::int64_t>("window_left", window_left),
      .window_right = number<std::int64_t>("window_right", window_right),
      .mask = loan.read_optional("mask", mask, exact ? DTypes(kMasksAndF64) : kMasks),
      .kv_lengths = loan.read_optional("kv_lengths", kv_lengths, kIntegers),
      .sinks = loan.read_optional("sinks", sinks, floats),
      .block_rows = number<int>("block_rows", block_rows).value_or(0),
      .block_cols = number<int>("block_cols", block_cols).value_or(0),
      .threads = number<int>("threads", threads).value_or(0),
      .precision = precision_of(precision)};

  const Shape shape = attn::output_shape(q, k, v);
  std::optional<Tensor> out;
  std::optional<Tensor> lse;
  if (out_array.is_none()) out.emplace(exact ? DType::f64 : q.dtype, shape);
  if (return_lse) {
    lse.emplace(exact ? DType::f64 : DType::f32, Shape{shape[0], shape[1], shape[2]});
    options.lse = lse->view();
  }
  compute(backend, out ? out->view() : loan.write("out", out_array, floats), q, k, v, options);
  issue_held_warning();
  return {out ? to_python(std::move(*out), q_array) : nb::borrow(out_array),
          lse ? to_python(std::move(*lse), q_array) : nb::none()};
}

Results merge(const std::vector<Results>& arrays) {
  Loan loan("merge_attention");
  std::vector<PartialAttention> parts;
  for (const auto& [out, lse] : arrays) {
    const std::string part = concat(" of part ", parts.size());
    parts.push_back(
        {loan.read("out" + part, out, kFloatsAndF64), loan.read("lse" + part, lse, kFloatsAndF64)});
  }
  require(!parts.empty(), "merge_attention: there are no parts");
  Tensor lse(parts[0].lse.dtype, parts[0].lse.shape);
  Tensor out = [&] {
    const nb::gil_scoped_release unlocked;
    return merge_attention(parts, lse.view());
  }();
  return {to_python(std::move(out), arrays[0].first), to_python(std::move(lse), arrays[0].second)};
}

void raise_as_value_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  }
}

void define(nb::module_& module) {
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raise_as_value_error);
  module.attr("version") = FLASHMOON_VERSION;
  nb::class_<Backend>(module, "Backend").def_prop_ro("is_gpu", [](const Backend& backend) {
    return backend.gpu.has_value();
  });
  module.def("open_backend", open_backend, nb::rv_policy::reference);
  const auto any = [](const char* name) { return nb::arg(name) = nb::none(); };
  module.def("attend", attend, nb::arg("backend"), any("q"), any("k"), any("v"), any("mask"),
             any("kv_lengths"), any("sinks"), any("out"), nb::arg("return_lse") = false,
             nb::arg("causal") = false, any("scale"), any("softcap"), any("window_left"),
             any("window_right"), any("block_rows"), any("block_cols"), any("threads"),
             any("precision"));
  module.def("merge", merge);
}

}  // namespace
}  // namespace flashmoon::python

NB_MODULE(_native, module) { flashmoon::python::define(module); }

// flashmoon._native, which _native.pyi describes. Arguments arrive as they are, so that an error
// can name the one at fault. The package's Python gives the signatures and documents them.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "attention/gpu/kept_cache.h"
#include "backend.h"
#include "backward.h"
#include "core/message.h"
#include "pytorch.h"

namespace flashmoon::python {
namespace {

/// `out` and `lse`, which is None unless it was asked for.
using Results = std::pair<nb::object, nb::object>;

/// What a call of attention is to return.
struct Wanted {
  nb::handle like, given;
  bool has_lse = false;
  DType dtype = DType::f32;
  /// [B,H,Sq,DV]
  Shape shape;
  /// 3 or 4 if out is laid out as `by_head` takes it. With 3, lse has no batch axis either.
  int rank_by_token = 0;

  Shape last_axes(const Shape& all) const {
    return Shape(std::span(all.begin() + (rank_by_token == 3 ? 1 : 0), all.end()));
  }
  Shape out_shape() const {
    return rank_by_token == 0 ? shape : last_axes({shape[0], shape[2], shape[1], shape[3]});
  }
};

/// Calls `compute(out)` without the GIL.
Results results_of(Loan& loan, const Accepted& accepted, const Wanted& wanted,
                   AttentionOptions& options, const auto& compute) {
  std::optional<Tensor> out;
  std::optional<Tensor> lse;
  if (wanted.given.is_none()) out.emplace(wanted.dtype, wanted.out_shape());
  if (wanted.has_lse) {
    const Shape rows{wanted.shape[0], wanted.shape[1], wanted.shape[2]};
    lse.emplace(wanted.dtype == DType::f64 ? DType::f64 : DType::f32, wanted.last_axes(rows));
    options.lse = {lse->view().data, lse->dtype(), rows};
  }
  const MutableTensorView view =
      out ? out->view() : loan.write("out", wanted.given, accepted.floats);
  {
    const nb::gil_scoped_release unlocked;
    compute(wanted.rank_by_token == 0 ? view : by_head(view));
  }
  issue_held_warning();
  return {out ? to_python(std::move(*out), wanted.like) : nb::borrow(wanted.given),
          lse ? to_python(std::move(*lse), wanted.like) : nb::none()};
}

/// `by_token` is for q, k, v and out. Python would take microseconds to turn each.
Results attend(const Backend& backend, nb::handle q_array, nb::handle k_array, nb::handle v_array,
               nb::handle out_array, bool return_lse, const nb::dict& given, bool by_token) {
  Loan loan("attention");
  const Accepted& accepted = backend.accepted();
  TensorView q = loan.read("q", q_array, accepted.floats);
  TensorView k = read_cache(loan, "k", k_array, given, accepted);
  TensorView v = read_cache(loan, "v", v_array, given, accepted);
  const int rank_by_token = by_token ? q.shape.rank() : 0;
  if (by_token) std::tie(q, k, v) = std::tuple(by_head(q), by_head(k), by_head(v));
  AttentionOptions options = attention_options(loan, given, accepted);
  const Wanted wanted{q_array,
                      out_array,
                      return_lse,
                      backend.is_reference ? DType::f64 : q.dtype,
                      attn::output_shape(q, k, v),
                      rank_by_token};
  return results_of(loan, accepted, wanted, options, [&](const MutableTensorView& out) {
    if (backend.gpu) return attention_into(*backend.gpu, out, q, k, v, options);
    if (!backend.is_reference) return attention_into(out, q, k, v, options);
    attn::validate_on_host(out, q, k, v, options, attn::Method::oracle);
    copy(out, reference::attention(q, k, v, options));
  });
}

void append(const Backend& backend, nb::handle k_cache_array, nb::handle v_cache_array,
            nb::handle k_array, nb::handle v_array, const nb::dict& given) {
  Loan loan("append_kv");
  const Accepted& accepted = backend.accepted();
  const TensorView k = loan.read("k", k_array, accepted.floats);
  const TensorView v = loan.read("v", v_array, accepted.floats);
  const MutableTensorView k_cache = loan.write("k_cache", k_cache_array, accepted.caches);
  const MutableTensorView v_cache = loan.write("v_cache", v_cache_array, accepted.caches);
  const AppendOptions options = append_options(loan, given, accepted);
  const nb::gil_scoped_release unlocked;
  (backend.is_reference ? reference::append_kv : append_kv)(k_cache, v_cache, k, v, options);
}

void make_cache(attn::KeptCache* cache, const Backend& backend, std::string_view dtype_name,
                const std::vector<int64_t>& sizes, int64_t value_depth) {
  const DTypes dtypes = kForKernels.caches;
  const auto dtype =
      std::ranges::find(dtypes, dtype_name, [](DType each) { return to_string(each); });
  require(dtype != dtypes.end(), "KVCache: dtype is '", dtype_name,
          "', but must be f32, f16, bf16 or i8");
  require(!backend.is_reference, "KVCache: the reference keeps no cache");
  new (cache) attn::KeptCache(backend.gpu, {*dtype, Shape(sizes)}, value_depth);
}

void append_to_cache(attn::KeptCache& cache, nb::handle k_array, nb::handle v_array,
                     const nb::dict& given) {
  Loan loan("append_kv");
  const TensorView k = loan.read("k", k_array, kForKernels.floats);
  const TensorView v = loan.read("v", v_array, kForKernels.floats);
  const AppendOptions options = append_options(loan, given, kForKernels);
  const nb::gil_scoped_release unlocked;
  cache.append(k, v, options);
}

Results attend_to_cache(attn::KeptCache& cache, nb::handle q_array, nb::handle out_array,
                        bool return_lse, const nb::dict& given) {
  Loan loan("attention");
  const TensorView q = loan.read("q", q_array, kForKernels.floats);
  AttentionOptions options = attention_options(loan, given, kForKernels);
  return results_of(loan, kForKernels,
                    {q_array, out_array, return_lse, q.dtype, cache.output_shape(q)}, options,
                    [&](const MutableTensorView& out) { cache.attend(out, q, options); });
}

bool is_traced(nb::handle array) {
  const PyTorch* torch = PyTorch::owner_of(array);
  return torch != nullptr && torch->is_traced(array);
}

Results merge(const std::vector<Results>& arrays) {
  Loan loan("merge_attention");
  std::vector<PartialAttention> parts;
  for (const auto& [out, lse] : arrays) {
    const std::string part = concat(" of part ", parts.size());
    parts.push_back({loan.read("out" + part, out, kForOracle.floats),
                     loan.read("lse" + part, lse, kForOracle.floats)});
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
  const auto any = [](const char* name) { return nb::arg(name).none(); };
  const nb::arg options("options");
  const nb::arg return_lse("return_lse");
  module.def("attend", attend, nb::arg("backend"), any("q"), any("k"), any("v"), any("out"),
             return_lse, options, nb::arg("by_token") = false);
  module.def("attend_backward", attend_backward, nb::arg("backend"), nb::arg("arrays"), options,
             nb::arg("by_token") = false);
  module.def("append", append, nb::arg("backend"), any("k_cache"), any("v_cache"), any("k"),
             any("v"), options);
  module.def("is_traced", is_traced, any("array"));
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<attn::KeptCache>(module, "Cache")
      .def("__init__", make_cache)
      .def("lengths", &attn::KeptCache::lengths, Unlocked())
      .def("append", append_to_cache, any("k"), any("v"), options)
      .def("attend", attend_to_cache, any("q"), any("out"), return_lse, options)
      .def(
          "rewind",
          [](attn::KeptCache& cache, const std::vector<int64_t>& lengths) {
            cache.rewind(lengths);
          },
          Unlocked());
  module.def("merge", merge);
}

}  // namespace
}  // namespace flashmoon::python

NB_MODULE(_native, module) { flashmoon::python::define(module); }

#include "pytorch.h"

#include "core/message.h"

namespace flashmoon::python {

PyTorch::PyTorch(nb::handle torch)
    : tensor_type_(torch.attr("Tensor")),
      to_dlpack_(torch.attr("to_dlpack")),
      from_dlpack_(torch.attr("from_dlpack")),
      is_grad_enabled_(torch.attr("is_grad_enabled")),
      forward_mode_(torch.attr("autograd").attr("forward_ad")),
      increment_version_(torch.attr("autograd").attr("graph").attr("increment_version")),
      is_tracing_(nb::getattr(torch.attr("_C"), "_is_tracing", nb::none())),
      is_intercepted_(torch.attr("overrides").attr("has_torch_function_unary")) {}

const PyTorch* PyTorch::owner_of(nb::handle object) {
  // The GIL guards it. It is never freed, since the interpreter ends first.
  static const PyTorch* known = nullptr;
  if (known == nullptr) {
    // Of the common arrays only PyTorch's have this, and asking is quick.
    if (!nb::hasattr(object, "is_neg")) return nullptr;
    const nb::object torch = nb::handle(PyImport_GetModuleDict()).attr("get")("torch");
    if (torch.is_none()) return nullptr;
    known = new PyTorch(torch);
  }
  auto* const tensor_type = reinterpret_cast<PyTypeObject*>(known->tensor_type_.ptr());
  return PyObject_TypeCheck(object.ptr(), tensor_type) ? known : nullptr;
}

bool PyTorch::needs_gradients(nb::handle tensor) const {
  return nb::cast<bool>(tensor.attr("requires_grad")) && nb::cast<bool>(is_grad_enabled_());
}

bool PyTorch::has_tangent(nb::handle tensor) const {
  // Looking for a tangent is slow, and there is none outside a `dual_level`.
  return nb::cast<int>(nb::getattr(forward_mode_, "_current_level", nb::int_(0))) >= 0 &&
         !forward_mode_.attr("unpack_dual")(tensor).attr("tangent").is_none();
}

bool PyTorch::is_wrapper(nb::handle tensor) const {
  const auto dispatch_of = [](nb::handle type) { return nb::getattr(type, "__torch_dispatch__"); };
  return !tensor.type().is(tensor_type_) &&
         !dispatch_of(tensor.type()).is(dispatch_of(tensor_type_));
}

bool PyTorch::is_traced(nb::handle tensor) const {
  const auto is_in_make_fx = [&] {
    // make_fx intercepts every function, which is far quicker to find out than what intercepts it.
    if (!nb::cast<bool>(is_intercepted_(tensor))) return false;
    const nb::object proxies = nb::module_::import_("torch.fx.experimental.proxy_tensor");
    // PyTorch 2.4 has only the second name.
    const bool is_renamed = nb::hasattr(proxies, "get_proxy_mode");
    return !proxies.attr(is_renamed ? "get_proxy_mode" : "get_innermost_proxy_mode")().is_none();
  };
  const bool is_in_jit = !is_tracing_.is_none() && nb::cast<bool>(is_tracing_());
  return is_in_jit || is_in_make_fx();
}

nb::object PyTorch::share(std::string_view function, std::string_view name,
                          nb::handle tensor) const {
  require(!has_tangent(tensor), function, ": ", name,
          " requires gradients in forward mode, but flashmoon has only a backward pass");
  require(!needs_gradients(tensor), function, ": ", name,
          " requires gradients, but this call would lose them: make it under "
          "torch.inference_mode() or torch.no_grad()");
  require(!nb::cast<bool>(tensor.attr("is_neg")()), function, ": ", name,
          " has its negative bit set: call resolve_neg() on it");
  const auto refusal = [&] {
    const auto text_of = [&](const char* field) { return nb::str(nb::getattr(tensor, field)); };
    return concat(function, ": ", name, " must be a dense tensor with memory of its own on the CPU",
                  ", but is a ", nb::inst_name(tensor).c_str(), " of layout ",
                  text_of("layout").c_str(), " on ", text_of("device").c_str());
  };
  if (is_wrapper(tensor)) throw nb::type_error(refusal().c_str());
  try {
    // Ten times as fast as the tensor's own __dlpack__.
    return to_dlpack_(tensor);
  } catch (nb::python_error& error) {
    nb::raise_from(error, PyExc_TypeError, "%s", refusal().c_str());
  }
}

}  // namespace flashmoon::python

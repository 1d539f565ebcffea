// What PyTorch's tensors need beyond DLPack. It is reached through Python, so nothing links to it,
// and is never imported: whoever holds one of its tensors has done that.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

namespace flashmoon::python {

namespace nb = nanobind;

class PyTorch {
 public:
  /// Null unless the object is a torch.Tensor.
  static const PyTorch* owner_of(nb::handle object);

  /// Whether PyTorch is recording a graph, which would not see a call that bypasses its ops.
  bool is_traced(nb::handle tensor) const;

  /// A DLPack capsule of the tensor's memory. Refuses a tensor that is more than its memory says,
  /// such as one that needs gradients. The names are for error messages.
  nb::object share(std::string_view function, std::string_view name, nb::handle tensor) const;

  nb::object from_capsule(nb::handle capsule) const { return from_dlpack_(capsule); }

  /// Lets autograd notice, if it had saved the old values for a backward pass.
  void mark_as_changed(nb::handle tensor) const { increment_version_(tensor); }

 private:
  explicit PyTorch(nb::handle torch);

  bool needs_gradients(nb::handle tensor) const;
  bool has_tangent(nb::handle tensor) const;
  /// A subclass such as DTensor, for which DLPack gives an address that holds nothing.
  bool is_wrapper(nb::handle tensor) const;

  nb::object tensor_type_;
  nb::object to_dlpack_;
  nb::object from_dlpack_;
  nb::object is_grad_enabled_;
  nb::object forward_mode_;
  nb::object increment_version_;
  /// None in a PyTorch without TorchScript, which is being withdrawn.
  nb::object is_tracing_;
  nb::object is_intercepted_;
};

}  // namespace flashmoon::python

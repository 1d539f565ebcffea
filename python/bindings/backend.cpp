#include "backend.h"

namespace flashmoon::python {
namespace {

/// A device warns from inside a call, where the GIL is released and nothing may be raised.
thread_local std::string held_warning;

void hold_warning(std::string_view warning) { held_warning = warning; }

}  // namespace

const Backend* open_backend(std::string_view device) {
  if (device == "reference") return new Backend{.is_reference = true};
  return new Backend{.gpu = gpu::Device::select(device, {.on_warning = hold_warning})};
}

void issue_held_warning() {
  if (held_warning.empty()) return;
  const std::string warning = std::exchange(held_warning, "");
  if (PyErr_WarnEx(PyExc_RuntimeWarning, warning.c_str(), 2) < 0) throw nb::python_error();
}

}  // namespace flashmoon::python

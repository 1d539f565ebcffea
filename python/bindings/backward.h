// Attention's backward pass.
#pragma once

#include "backend.h"

namespace flashmoon::python {

/// `arrays` are q, k, v, out, lse, dout and dlse, which may be None. Returns dq, dk, dv, and dsinks
/// or None. With `by_token` they are all laid out as `attend` takes and gives them.
nb::tuple attend_backward(const Backend& backend, const nb::tuple& arrays, const nb::dict& given,
                          bool by_token);

}  // namespace flashmoon::python

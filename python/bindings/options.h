// A call's options, from a dictionary by their names in C++. One that is missing or None is not
// given.
#pragma once

#include "arrays.h"
#include "flashmoon/attention.h"
#include "flashmoon/kv_cache.h"

namespace flashmoon::python {

/// The dtypes that each kind of argument may have.
struct Accepted {
  DTypes floats, masks, caches;
};

extern const Accepted kForKernels;
extern const Accepted kForOracle;

/// k or v, which may be i8 if its scales are among the options.
TensorView read_cache(Loan& loan, std::string_view name, nb::handle array, const nb::dict& given,
                      const Accepted& accepted);

AttentionOptions attention_options(Loan& loan, const nb::dict& given, const Accepted& accepted);
AppendOptions append_options(Loan& loan, const nb::dict& given, const Accepted& accepted);

}  // namespace flashmoon::python

// Attention on the CPU with K and V still in their typed arrays.
//
// Copying them in can cost more than the attention. One KV head at a time, the copy lands in the
// cache and is used from there, and the keys beyond a length are not copied at all.
#pragma once

#include "attention/problem.h"
#include "tensors.h"

namespace flashmoon::web {

/// Gives the call its k and v in the place of their stand-ins. Of a pool, only the pages in use are
/// copied.
void stage_cache(attn::HostCall& call, HostTensors& tensors, const ArrayTensor& k,
                 const ArrayTensor& v);

/// `call` has stand-ins for k and v.
void attend_from_arrays(const attn::HostCall& call, const ArrayTensor& k, const ArrayTensor& v);

}  // namespace flashmoon::web

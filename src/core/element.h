// Reads and writes single elements, at any alignment. For everything but inner loops.
#pragma once

#include "flashmoon/tensor.h"

namespace flashmoon {

double load_element(const void* address, DType dtype);

/// Exact for i32 and i64.
std::int64_t load_integer(const void* address, DType dtype);

/// Floats round to nearest; integers truncate and saturate.
void store_element(void* address, DType dtype, double value);

}  // namespace flashmoon

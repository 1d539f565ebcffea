#include "core/element.h"

#include <hwy/base.h>

#include <cmath>
#include <cstring>
#include <limits>

#include "core/message.h"
#include "core/quantized.h"

namespace flashmoon {
namespace {

struct TypeInfo {
  std::string_view name;
  std::int64_t size;
};

// In the order of DType. core/quantized.h has the two that are empty.
constexpr std::array kTypes{TypeInfo{"f32", 4},     TypeInfo{"f16", 2}, TypeInfo{"bf16", 2},
                            TypeInfo{"f64", 8},     TypeInfo{"i32", 4}, TypeInfo{"i64", 8},
                            TypeInfo{"boolean", 1}, TypeInfo{},         TypeInfo{},
                            TypeInfo{"i8", 1}};

template <class T>
T load(const void* address) {
  T value;
  hwy::CopyBytes<sizeof(T)>(static_cast<const std::byte*>(address), &value);
  return value;
}

template <class T>
void store(void* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

template <class Integer>
Integer saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  return std::isnan(value) ? 0 : static_cast<Integer>(value);
}

/// Out of line, so that `size_of` needs no stack frame.
HWY_NOINLINE void refuse_elements(DType dtype) {
  fail(dtype, " has no single elements: it is only for the weights of ops");
}

}  // namespace

std::int64_t size_of(DType dtype) {
  if (is_quantized(dtype)) refuse_elements(dtype);
  return kTypes[static_cast<int>(dtype)].size;
}

std::string to_string(DType dtype) {
  const QuantizedType* quantized = find_quantized(dtype);
  return std::string(quantized != nullptr ? quantized->name : kTypes[static_cast<int>(dtype)].name);
}

double load_element(const void* address, DType dtype) {
  switch (dtype) {
    case DType::f32: return load<float>(address);
    case DType::f16: return hwy::F32FromF16(load<hwy::float16_t>(address));
    case DType::bf16: return hwy::F32FromBF16(load<hwy::bfloat16_t>(address));
    case DType::f64: return load<double>(address);
    case DType::i32: return load<std::int32_t>(address);
    case DType::i64: return static_cast<double>(load<std::int64_t>(address));
    case DType::i8: return load<std::int8_t>(address);
    default: return load<std::uint8_t>(address) != 0 ? 1 : 0;
  }
}

std::int64_t load_integer(const void* address, DType dtype) {
  return dtype == DType::i64 ? load<std::int64_t>(address)
                             : saturate<std::int64_t>(load_element(address, dtype));
}

void store_element(void* address, DType dtype, double value) {
  switch (dtype) {
    case DType::f32: return store(address, static_cast<float>(value));
    case DType::f16: return store(address, hwy::F16FromF64(value));
    case DType::bf16: return store(address, hwy::BF16FromF64(value));
    case DType::f64: return store(address, value);
    case DType::i32: return store(address, saturate<std::int32_t>(value));
    case DType::i64: return store(address, saturate<std::int64_t>(value));
    case DType::i8: return store(address, saturate<std::int8_t>(value));
    default: return store(address, value != 0);
  }
}

}  // namespace flashmoon

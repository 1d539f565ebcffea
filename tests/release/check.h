// These programs use the public headers and the standard library, and nothing else.
#pragma once

#include <flashmoon/tensor.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <source_location>
#include <stdexcept>
#include <string>
#include <vector>

inline void check(bool holds, std::source_location at = std::source_location::current()) {
  if (!holds) throw std::logic_error(at.file_name() + (":" + std::to_string(at.line())));
}

inline flashmoon::Tensor floats(const flashmoon::Shape& shape, const std::vector<float>& values) {
  return flashmoon::convert({values.data(), shape}, flashmoon::DType::f32);
}

inline bool holds(const flashmoon::TensorView& tensor, const std::vector<double>& expected) {
  const flashmoon::Tensor wide = flashmoon::convert(tensor, flashmoon::DType::f64);
  return std::ranges::equal(wide.values<double>(), expected,
                            [](double a, double b) { return std::abs(a - b) < 1e-4; });
}

template <class Exception>
bool throws(const auto& action) {
  try {
    action();
  } catch (const Exception&) {
    return true;
  }
  return false;
}

/// The exit status of a program made of these parts.
int status_of(const auto&... parts) try {
  (parts(), ...);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

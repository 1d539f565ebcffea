#pragma once

#include <stdexcept>

namespace flashmoon {

/// What the library throws for bad input and for device faults. `what()` names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A tensor or a model does not fit the host's memory or the GPU's. Smaller work may succeed.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// The GPU was reset, removed or destroyed. All that lived on it is gone; a new device may work.
class DeviceLost : public Error {
 public:
  using Error::Error;
};

}  // namespace flashmoon

// Living with the interpreter: its lock, its exit and its warnings.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

namespace flashmoon::python {

namespace nb = nanobind;

/// Releases the GIL while it lives. The interpreter's exit waits for it to go, since a daemon
/// thread would otherwise compute while libraries are torn down, and then be killed within C++.
class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* thread_;
};

/// Raises what a signal's handler does, or SystemExit in a daemon thread that has outlived the
/// program. It needs the GIL.
void check_interruptions();

/// With U+FFFD for what is not UTF-8, as a path may be.
nb::str to_str(std::string_view text);

/// Has the interpreter tell this module of its exit, and of a fork.
void watch_interpreter();

}  // namespace flashmoon::python

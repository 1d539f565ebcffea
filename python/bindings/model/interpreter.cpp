#include "interpreter.h"

#include <chrono>
#include <optional>
#include <thread>

namespace flashmoon::python {
namespace {

// The GIL guards these.
int unlocked_calls = 0;
std::optional<std::thread::id> exiting_thread;

void wait_for_other_threads() {
  exiting_thread = std::this_thread::get_id();
  while (unlocked_calls > 0) {
    check_interruptions();
    const nb::gil_scoped_release unlocked;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

Unlocked::Unlocked() {
  check_interruptions();
  ++unlocked_calls;
  thread_ = PyEval_SaveThread();
}

Unlocked::~Unlocked() {
  PyEval_RestoreThread(thread_);
  --unlocked_calls;
}

void check_interruptions() {
  if (PyErr_CheckSignals() < 0) throw nb::python_error();
  if (!exiting_thread || exiting_thread == std::this_thread::get_id()) return;
  PyErr_SetNone(PyExc_SystemExit);
  throw nb::python_error();
}

nb::str to_str(std::string_view text) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is given the size.
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

void watch_interpreter() {
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(wait_for_other_threads));
  const nb::object at_fork =
      nb::getattr(nb::module_::import_("os"), "register_at_fork", nb::none());
  if (at_fork.is_none()) return;
  at_fork(nb::arg("after_in_child") = nb::cpp_function([] { unlocked_calls = 0; }));
}

}  // namespace flashmoon::python

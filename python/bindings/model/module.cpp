// flashmoon._native_model, which _native_model.pyi describes. It is a module of its own, so that
// attention alone loads neither libcurl nor OpenSSL.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "flashmoon/chat.h"
#include "work.h"

namespace flashmoon::python {
namespace {

nb::object str_or_none(const std::string& text) {
  return text.empty() ? nb::none() : nb::object(to_str(text));
}

void raise_in_python(const std::exception_ptr& thrown, void* bad_request) {
  try {
    std::rethrow_exception(thrown);
  } catch (const completion::BadRequest& error) {
    const nb::handle type(static_cast<PyObject*>(bad_request));
    const nb::object raised =
        type(to_str(error.what()), str_or_none(error.param), str_or_none(error.code));
    PyErr_SetObject(type.ptr(), raised.ptr());
  } catch (const Error& error) {
    PyErr_SetObject(PyExc_ValueError, to_str(error.what()).ptr());
  }
}

std::vector<Token> encode(const Tokenizer& tokenizer, nb::handle text, bool add_special_tokens) {
  const std::string bytes = read_string("text", text);
  const Unlocked unlocked;
  return tokenizer.encode(bytes, add_special_tokens);
}

std::string decode(const Tokenizer& tokenizer, nb::handle ids, bool skip_special_tokens) {
  return tokenizer.decode(read_tokens("ids", ids), skip_special_tokens);
}

std::optional<Token> find(const Tokenizer& tokenizer, nb::handle token) {
  return tokenizer.find(read_string("token", token));
}

void define(nb::module_& module) {
  nb::set_leak_warnings(false);
  nb::object bad_request = nb::module_::import_("flashmoon.completions").attr("BadRequest");
  nb::register_exception_translator(raise_in_python, bad_request.release().ptr());
  watch_interpreter();
  const auto any = [](const char* name) { return nb::arg(name).none(); };

  nb::class_<Tokenizer>(module, "Tokenizer")
      .def("encode", encode, any("text"), nb::arg("add_special_tokens"))
      .def("decode", decode, any("ids"), nb::arg("skip_special_tokens"))
      .def("find", find, any("token"));
  nb::class_<Work>(module, "Work")
      .def("advance", &Work::advance)
      .def("has_ended", &Work::has_ended)
      .def("finish", &Work::finish);
  nb::class_<LoadedModel>(module, "Model")
      .def_ro("is_on_gpu", &LoadedModel::is_on_gpu)
      .def_ro("device_description", &LoadedModel::device_description)
      .def("context", [](const LoadedModel& self) { return self.engine().context(); })
      .def("max_context", [](const LoadedModel& self) { return self.model().max_context(); })
      .def("tokenizer", [](const LoadedModel& self) { return self.model().tokenizer(); })
      .def("can_switch_thinking",
           [](const LoadedModel& self) { return Chat(self.engine()).can_switch_thinking(); })
      .def("used_tokens",
           [](const LoadedModel& self) { return self.engine().statistics().used_tokens; })
      .def("renewed", &LoadedModel::renewed)
      .def("start_replies", start_replies)
      .def("start_turn", start_turn, any("messages"), any("thinking"), any("text"),
           nb::arg("options"), nb::arg("is_streamed"))
      .def("start_completion", start_completion);
  module.def("load", load);
  module.def("keep_for_ever", [](nb::handle object) { object.inc_ref(); });
}

}  // namespace
}  // namespace flashmoon::python

NB_MODULE(_native_model, module) { flashmoon::python::define(module); }

#include "bindings.h"
#include "hunch/error.h"
#include "hunch/ggml_choice.h"

namespace hunch::python {
namespace {

const char* name_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_argument:
      return "invalid_argument";
    case ErrorKind::not_found:
      return "not_found";
    case ErrorKind::bad_file:
      return "bad_file";
    case ErrorKind::unsupported:
      return "unsupported";
    case ErrorKind::network:
      return "network";
    case ErrorKind::context_overflow:
      return "context_overflow";
    case ErrorKind::io:
      break;
  }
  return "io";
}

void translate(std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param): pybind11's signature
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const py::object type = py::module_::import("hunch._error").attr("Error");
    py::set_error(type, type(name_of(error.kind()), lenient_str(error.what())));
  }
}

}  // namespace

py::str lenient_str(std::string_view text) { return py::bytes(text).attr("decode")("utf-8", "replace"); }

}  // namespace hunch::python

PYBIND11_MODULE(_native, module) {
  module.attr("version") = HUNCH_VERSION;
  pybind11::register_local_exception_translator(hunch::python::translate);
  module.def("prefer_ggml_in", [](const std::string& prefix) { hunch::prefer_ggml_in(prefix); });
  hunch::python::bind_models(module);
  hunch::python::bind_engine(module);
  hunch::python::bind_chat(module);
  hunch::python::bind_passages(module);
  hunch::python::bind_features(module);
}

#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

// The module hunch._native, which python/hunch/_native.pyi describes. The package's Python files wrap it.
namespace hunch::python {

namespace py = pybind11;

// Arguments are converted before the GIL is released, and the result after it is taken again.
using WithoutGil = py::call_guard<py::gil_scoped_release>;

// For text that may quote a damaged file.
py::str lenient_str(std::string_view text);

void bind_models(py::module_& module);
void bind_engine(py::module_& module);
void bind_chat(py::module_& module);
void bind_passages(py::module_& module);
void bind_features(py::module_& module);

}  // namespace hunch::python

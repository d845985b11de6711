#include "bindings.h"
#include "hunch/embed.h"

namespace hunch::python {
namespace {

py::dict prompts_of(const EmbeddingInfo& info) {
  py::dict prompts;
  for (const auto& [name, prompt] : info.prompts) prompts[lenient_str(name)] = lenient_str(prompt);
  return prompts;
}

}  // namespace

void bind_passages(py::module_& module) {
  using Truncation = PassageOptions::Truncation;
  py::enum_<Truncation>(module, "Truncation")
      .value("none", Truncation::none)
      .value("end", Truncation::end)
      .value("start", Truncation::start);
  py::class_<PassageOptions>(module, "PassageOptions")
      .def(py::init<int, Truncation, std::optional<std::string>, std::optional<std::string>>());
  py::class_<Passage>(module, "Passage").def_readonly("tokens", &Passage::tokens);
  py::class_<EmbeddingInfo>(module, "EmbeddingInfo")
      .def_readonly("dimensions", &EmbeddingInfo::dimensions)
      .def_property_readonly("prompts", prompts_of);

  module.attr("max_passages") = kMaxPassages;
  module.def("embedding_info", embedding_info);
  module.def("passage_of", py::overload_cast<const Model&, std::string_view, const PassageOptions&>(passage_of),
             WithoutGil());
  module.def("passage_of_pair", passage_of_pair, WithoutGil());
  module.def("relevance_of", relevance_of);
  module.def("prepare_passages", [](std::vector<Passage> passages, int dimensions, std::optional<bool> normalizes) {
    return Request{.passages = std::move(passages), .dimensions = dimensions, .normalizes = normalizes};
  });
}

}  // namespace hunch::python

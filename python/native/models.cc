#include "bindings.h"
#include "hunch/hub.h"
#include "hunch/info.h"

namespace hunch::python {
namespace {

// The callbacks run Python, which is where Ctrl-C stops a download.
std::filesystem::path resolve(const std::string& name, const HubOptions& options, const py::function& on_progress,
                              const py::function& on_notice) {
  Reporter reporter;
  reporter.on_progress = [&](std::string_view task, uint64_t done, uint64_t total) {
    const py::gil_scoped_acquire gil;
    on_progress(lenient_str(task), done, total);
  };
  reporter.on_notice = [&](std::string_view line) {
    const py::gil_scoped_acquire gil;
    on_notice(lenient_str(line));
  };
  const py::gil_scoped_release released;
  return resolve_model(name, options, reporter);
}

// A model is copied and freed without the GIL, so its reporter holds no Python object.
template <class Opened, class... More>
Opened open_file(const std::filesystem::path& file, const HubOptions& options, const More&... more) {
  const auto warn = [](std::string_view line) {
    const py::gil_scoped_acquire gil;
    py::module_::import("logging").attr("getLogger")("hunch").attr("warning")(lenient_str(line));
  };
  const py::gil_scoped_release released;
  return Opened(file, options, {.on_notice = warn}, more...);
}

}  // namespace

void bind_models(py::module_& module) {
  py::class_<HubOptions>(module, "HubOptions")
      .def(py::init([](const std::map<std::string, std::string>& variables) {
        return hub_options_from(
            [&](const std::string& name) { return variables.contains(name) ? variables.at(name) : ""; });
      }))
      .def_readwrite("wants_encoder", &HubOptions::wants_encoder)
      .def_readonly("endpoint", &HubOptions::endpoint)
      .def_readonly("token", &HubOptions::token)
      .def_readonly("hub_cache", &HubOptions::hub_cache)
      .def_readonly("cache", &HubOptions::cache)
      .def_readonly("ca_bundle", &HubOptions::ca_bundle)
      .def_readonly("offline", &HubOptions::offline);
  module.def("resolve_model", resolve);

  py::class_<Sampling>(module, "Sampling")
      .def_readwrite("temperature", &Sampling::temperature)
      .def_readwrite("top_k", &Sampling::top_k)
      .def_readwrite("top_p", &Sampling::top_p)
      .def_readwrite("min_p", &Sampling::min_p)
      .def_readwrite("repeat_penalty", &Sampling::repeat_penalty)
      .def_readwrite("frequency_penalty", &Sampling::frequency_penalty)
      .def_readwrite("presence_penalty", &Sampling::presence_penalty)
      .def_readwrite("penalty_window", &Sampling::penalty_window)
      .def_readwrite("frequency_window", &Sampling::frequency_window)
      .def_readwrite("logit_bias", &Sampling::logit_bias);

  py::class_<Modelfile>(module, "Modelfile")
      .def(py::init([](const std::string& name, const HubOptions& options) { return find_modelfile(name, options); }))
      .def("set_projector", [](Modelfile& modelfile, const std::string& file) { modelfile.projector = file; })
      .def_readonly("seed", &Modelfile::seed)
      .def_readonly("max_tokens", &Modelfile::max_tokens)
      .def_readonly("stop", &Modelfile::stop);

  py::class_<ModelInfo>(module, "ModelInfo")
      .def_property_readonly("name", [](const ModelInfo& info) { return lenient_str(info.name); })
      .def_readonly("architecture", &ModelInfo::architecture)
      .def_readonly("layers", &ModelInfo::layers)
      .def_readonly("width", &ModelInfo::width)
      .def_readonly("vocabulary", &ModelInfo::vocabulary)
      .def_readonly("trained_context", &ModelInfo::trained_context);

  py::enum_<Purpose>(module, "Purpose")
      .value("generation", Purpose::generation)
      .value("embedding", Purpose::embedding)
      .value("reranking", Purpose::reranking);

  py::class_<Model>(module, "Model")
      .def(py::init(&open_file<Model, Modelfile>))
      .def("purpose", &Model::purpose)
      .def("sees_images", &Model::sees_images)
      .def("expect", &Model::expect)
      .def("has_changed", &Model::has_changed)
      .def("check_weights", &Model::check_weights, WithoutGil())
      .def("describe", [](const Model& model) { return describe(model); })
      .def("modelfile", &Model::modelfile)
      .def("sampling_defaults", &Model::sampling_defaults)
      .def("warnings",
           [](const Model& model) {
             py::list lines;
             for (const std::string& line : model.warnings()) lines.append(lenient_str(line));
             return lines;
           })
      .def("tokenize", &Model::tokenize, WithoutGil())
      .def(
          "detokenize", [](const Model& model, const std::vector<Token>& tokens) { return model.detokenize(tokens); },
          WithoutGil());

  py::class_<BlockModel>(module, "BlockModel")
      .def(py::init(&open_file<BlockModel>))
      .def_static("is_in", &BlockModel::is_in, WithoutGil());
}

}  // namespace hunch::python

// Reads the layers of a manifest in which Ollama keeps what a Modelfile said.

#include <algorithm>
#include <array>
#include <climits>

#include "base/error.h"
#include "base/network_paths.h"
#include "hub/files.h"
#include "hub/library/ollama.h"
#include "hub/library/sources.h"

namespace hunch {
namespace hub {
namespace {

constexpr size_t kMaxLayerBytes = 1 << 20;

Sampling ollamas_sampling() { return {.temperature = 0.8f, .top_k = 40, .top_p = 0.9f, .min_p = 0}; }

// Returns whether the parameter is one of sampling.
bool read_sampling_parameter(const std::string& name, const Json& value, Sampling& sampling) {
  const auto read = [&]<class T>(std::string_view wanted, T& field, double low, double high) {
    if (name == wanted) field = static_cast<T>(value.real(low, high));
    return name == wanted;
  };
  return read("temperature", sampling.temperature, 0, 1000) || read("top_k", sampling.top_k, -1, 1e9) ||
         read("top_p", sampling.top_p, 0, 1) || read("min_p", sampling.min_p, 0, 1) ||
         read("repeat_penalty", sampling.repeat_penalty, 0.01, 1000) ||
         read("repeat_last_n", sampling.penalty_window, -1, 1e9) ||
         read("presence_penalty", sampling.presence_penalty, -1000, 1000) ||
         read("frequency_penalty", sampling.frequency_penalty, -1000, 1000);
}

// Returns whether it is obeyed, or asks for nothing. Throws for a value that is out of range.
bool read_parameter(const std::string& name, const Json& value, Modelfile& modelfile) {
  if (Sampling sampling = modelfile.sampling.value_or(ollamas_sampling());
      read_sampling_parameter(name, value, sampling)) {
    sampling.top_k = std::max(sampling.top_k, 0);
    sampling.frequency_window = sampling.penalty_window;  // Ollama has one window for all penalties
    modelfile.sampling = sampling;
  } else if (name == "stop") {
    std::vector<std::string> stop(value.size());
    for (size_t index = 0; index < stop.size(); ++index) stop[index] = value.at(index).string();
    std::erase(stop, "");
    modelfile.stop = std::move(stop);
  } else if (name == "seed") {
    if (const int64_t seed = value.integer(-1, INT64_MAX); seed >= 0) modelfile.seed = seed;
  } else if (name == "num_predict") {
    if (const int64_t limit = value.integer(-2, INT_MAX); limit > 0) modelfile.max_tokens = static_cast<int>(limit);
  } else if (name == "num_ctx") {
    if (const int64_t context = value.integer(0, INT_MAX); context > 0) modelfile.context = static_cast<int>(context);
  } else if (name == "typical_p" || name == "tfs_z") {
    return value.real(0, 1e9) >= 1;
  } else if (name == "mirostat") {
    return value.real(0, 2) == 0;
  } else {
    return name == "mirostat_eta" || name == "mirostat_tau";  // which mean nothing without it
  }
  return true;
}

void read_parameters(const Json& parameters, Modelfile& modelfile) {
  parameters.for_each_member([&](const std::string& name, const Json& value) {
    try {
      if (!value || read_parameter(name, value, modelfile)) return;
    } catch (const Error&) {  // the warning names the value
    }
    modelfile.unobeyed.push_back(fmt::format("{:.64} {}", name, value.excerpt()));
  });
}

std::filesystem::path layer_file(const std::filesystem::path& manifest_file, const Json& layer) {
  // The manifest is manifests/HOST/NAMESPACE/MODEL/TAG.
  const auto blobs = manifest_file.parent_path().parent_path().parent_path().parent_path().parent_path() / "blobs";
  std::filesystem::path file = blobs / blob_name(layer);
  if (!is_file(file)) {
    fail(ErrorKind::not_found, "{} has a layer, {}, that is not in {}; pull it again with Ollama",
         manifest_file.string(), layer["digest"].excerpt(), blobs.string());
  }
  return file;
}

Modelfile read_modelfile(const std::filesystem::path& manifest_file) {
  constexpr std::string_view kLayerType = "application/vnd.ollama.image.";
  const auto file_of = [&](const Json& layer) { return layer_file(manifest_file, layer); };
  const auto text_of = [&](const Json& layer) { return read_text(file_of(layer), kMaxLayerBytes); };
  const auto json_of = [&](const Json& layer) { return Json::parse(text_of(layer), file_of(layer).string()); };

  const Json manifest = Json::load(manifest_file), layers = manifest["layers"];
  Modelfile modelfile{.manifest = manifest_file};
  if (const Json config = manifest["config"]; config && !config["digest"].string_or("").empty())
    modelfile.renderer = json_of(config)["renderer"].string_or("");
  for (size_t index = 0; index < layers.size(); ++index) {
    const Json layer = layers.at(index);
    std::string kind = layer["mediaType"].string_or("");
    if (kind.starts_with(kLayerType)) kind.erase(0, kLayerType.size());
    if (kind == "system") modelfile.system = text_of(layer);
    if (kind == "template" || kind == "prompt") modelfile.go_template = text_of(layer);
    if (kind == "params") read_parameters(json_of(layer), modelfile);
    if (kind == "adapter") modelfile.adapters.push_back(file_of(layer));
    if (kind == "draft") modelfile.unobeyed.emplace_back("DRAFT");
    if (kind != "messages") continue;
    const Json messages = json_of(layer);
    for (size_t at = 0; at < messages.size(); ++at) {
      const Message& message = modelfile.messages.emplace_back(
          Message{messages.at(at)["role"].string(), messages.at(at)["content"].string_or("")});
      if (message.role != "system" && message.role != "user" && message.role != "assistant")
        fail(ErrorKind::bad_file, "{} has a message with the role '{:.64}'", file_of(layer).string(), message.role);
    }
  }
  return modelfile;
}

}  // namespace

std::optional<std::filesystem::path> projector_layer(const Modelfile& modelfile) {
  if (modelfile.manifest.empty()) return std::nullopt;
  const Json layers = Json::load(modelfile.manifest)["layers"];
  for (size_t index = 0; index < layers.size(); ++index) {
    if (layers.at(index)["mediaType"].string_or("") == "application/vnd.ollama.image.projector")
      return layer_file(modelfile.manifest, layers.at(index));
  }
  return std::nullopt;
}

}  // namespace hub

Modelfile find_modelfile(std::string_view name, const HubOptions& options) {
  if (std::error_code ignored; is_network_path(name) || std::filesystem::exists(name, ignored)) return {};
  if (name.find('/') != std::string_view::npos && name.find(':') == std::string_view::npos) return {};  // the hub's
  const auto find = [](const std::vector<StoredModel>& models, std::string_view wanted) {
    const auto found = std::ranges::find_if(models, [&](const StoredModel& model) {
      return model.name == wanted || model.name == fmt::format("{}:latest", wanted);
    });
    return found == models.end() ? std::filesystem::path() : found->manifest;
  };
  // Only the whole list tells which of two namesakes is meant, but most names are not worth making it.
  const auto has_namesake = [&](const std::filesystem::path& folder) {
    return !find(hub::ollama_models(folder), name.substr(0, name.rfind('@'))).empty();
  };
  if (std::ranges::none_of(options.ollama_folders, has_namesake)) return {};
  const std::filesystem::path manifest = find(list_models(options), name);
  return manifest.empty() ? Modelfile() : hub::with_own_errors(name, [&] { return hub::read_modelfile(manifest); });
}

}  // namespace hunch

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "gguf/split.h"
#include "hub/digest.h"
#include "hub/download/encoder_names.h"
#include "hub/download/gguf_choice.h"
#include "hub/files.h"
#include "hub/json.h"
#include "hub/library/ollama.h"
#include "hub/library/sources.h"

namespace hunch::hub {
namespace {

// As Ollama shows the manifest HOST/NAMESPACE/MODEL/TAG.
std::string ollama_name(std::string path) {
  for (const std::string_view usual : {"registry.ollama.ai/library/", "registry.ollama.ai/"}) {
    if (path.starts_with(usual)) path.erase(0, usual.size());
  }
  if (const size_t slash = path.rfind('/'); slash != std::string::npos) path[slash] = ':';
  return path;
}

}  // namespace

std::string blob_name(const Json& layer) {
  constexpr std::string_view kStart = "sha256:";
  const std::string digest = layer["digest"].string_or("");
  return digest.starts_with(kStart) && is_digest(digest.substr(kStart.size()))
             ? "sha256-" + digest.substr(kStart.size())
             : "";
}

// LM Studio keeps OWNER/REPO/FILE, and such a file gets the name that the hub's copy would have.
std::vector<StoredModel> gguf_models(const HubOptions::GgufFolder& source) {
  std::map<std::string, std::vector<std::string>> folders;
  for (const std::filesystem::path name : files_below(source.folder)) {
    if (is_file(source.folder / name)) folders[name.parent_path().generic_string()].push_back(name.filename().string());
  }
  std::vector<StoredModel> models;
  for (const auto& [folder, names] : folders) {
    for (const std::string& file : whole_models(names)) {
      const bool is_repository = std::ranges::count(folder, '/') == 1;
      StoredModel& model = models.emplace_back(
          StoredModel{is_repository ? fmt::format("{}:{}", folder, tag_for(names, file))
                                    : file.substr(0, std::min(file.rfind("-00001-of-"), file.rfind('.'))),
                      source.keeper, source.folder / folder / file});
      for (const std::string& part : gguf::split_parts(file))
        model.files.push_back(stored_file(source.folder / folder / part));
      for (const std::string& encoder : encoders_for(file, names, /*is_repository=*/false))
        model.files.push_back(stored_file(source.folder / folder / encoder));
    }
  }
  return models;
}

std::vector<StoredModel> ollama_models(const std::filesystem::path& folder) {
  std::vector<std::pair<StoredModel, std::set<std::string>>> found;  // with their blobs
  std::map<std::string, int> uses;
  bool knows_all_uses = true;
  for (const std::string& name : files_below(folder / "manifests")) {
    if (std::ranges::count(name, '/') != 3) continue;
    try {
      const std::filesystem::path path = folder / "manifests" / name;
      const Json manifest = Json::load(path), layers = manifest["layers"];
      StoredModel model{ollama_name(name), "Ollama", {}, {}, {stored_file(path)}, {}, path};
      std::set<std::string> blobs = {blob_name(manifest["config"])};
      for (size_t index = 0; index < layers.size(); ++index) {
        const std::string blob = blob_name(layers.at(index)), type = layers.at(index)["mediaType"].string_or("");
        blobs.insert(blob);
        if (type == "application/vnd.ollama.image.model" && !blob.empty()) model.gguf_file = folder / "blobs" / blob;
      }
      blobs.erase("");
      for (const std::string& blob : blobs) ++uses[blob];
      if (is_file(model.gguf_file)) found.emplace_back(std::move(model), std::move(blobs));
    } catch (const Error&) {
      knows_all_uses = false;
    }
  }
  std::vector<StoredModel> models;
  for (auto& [model, blobs] : found) {
    for (const std::string& blob : blobs) {
      const bool is_shared = !knows_all_uses || uses[blob] > 1;
      (is_shared ? model.shared_files : model.files).push_back(stored_file(folder / "blobs" / blob));
    }
    models.push_back(std::move(model));
  }
  return models;
}

}  // namespace hunch::hub

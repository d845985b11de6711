#include "hub/sentence_folder.h"

#include "base/error.h"
#include "hub/download/http.h"
#include "hub/files.h"
#include "hub/json.h"
#include "hub/model_folder.h"

namespace hunch::hub {

std::string SentenceModule::config_file() const {
  return (std::filesystem::path(folder) / kConfigFile).generic_string();
}

std::vector<SentenceModule> sentence_modules(const std::filesystem::path& folder) {
  constexpr size_t kMaxModules = 16;
  const std::filesystem::path file = folder / kModulesFile;
  if (!is_file(file)) return {};
  const Json list = Json::load(file);
  if (list.size() == 0 || list.size() > kMaxModules)
    fail(ErrorKind::bad_file, "{} must list 1 to {} modules", file.string(), kMaxModules);
  std::vector<SentenceModule> modules;
  for (size_t i = 0; i < list.size(); ++i) {
    std::string type = list.at(i)["type"].string();
    // Its classes have moved between its packages, and kept their names.
    if (type.starts_with("sentence_transformers.")) type.erase(0, type.rfind('.') + 1);
    const Json path = list.at(i)["path"];
    if (!path.string_or("").empty() && !is_contained_name(path.string()))
      fail(ErrorKind::bad_file, "{} names a folder outside its own: {}", file.string(), path.excerpt());
    modules.push_back({std::move(type), path.string_or("")});
  }
  return modules;
}

std::vector<std::string> sentence_files(const std::filesystem::path& folder) {
  const std::vector<SentenceModule> modules = sentence_modules(folder);
  if (modules.empty()) return {};
  std::vector<std::string> names = {kModulesFile, kTransformerSettingsFile, kSentenceSettingsFile};
  for (const SentenceModule& module : modules) {
    if (module.type == "Pooling" || module.type == "LogitScore") names.push_back(module.config_file());
  }
  return names;
}

bool is_named_with(const std::filesystem::path& folder, std::string_view word) {
  std::error_code ignored;
  std::filesystem::path place = canonical(folder, ignored);
  if (place.parent_path().filename() == "snapshots") place = place.parent_path().parent_path();
  return lower_case(place.filename().string()).find(word) != std::string::npos;
}

}  // namespace hunch::hub

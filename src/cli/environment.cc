#include "cli/environment.h"

#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "cli/terminal.h"

namespace hunch::cli {
namespace {

using std::filesystem::path;

path home() {
  if (const auto set = variable("HOME")) return *set;
  const passwd* user = getpwuid(getuid());
  return user != nullptr ? user->pw_dir : ".";
}

path folder(const char* name, const path& fallback) {
  const auto set = variable(name);
  if (!set) return fallback;
  return set->starts_with("~/") ? home() / set->substr(2) : path(*set);
}

bool is_on(const char* name) {
  std::string value = variable(name).value_or("");
  for (char& c : value) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

template <class Opened>
Opened with_warnings(Opened opened) {
  for (const std::string& warning : opened.warnings()) print_notice("Warning: " + warning);
  return opened;
}

}  // namespace

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

HubOptions hub_options() {
  const path caches = folder("XDG_CACHE_HOME", home() / ".cache");
  const path hf_home = folder("HF_HOME", caches / "huggingface");
  HubOptions options;
  options.endpoint = variable("HF_ENDPOINT").value_or(options.endpoint);
  options.token = variable("HF_TOKEN").value_or(variable("HUGGING_FACE_HUB_TOKEN").value_or(""));
  if (options.token.empty() && !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
    std::ifstream(folder("HF_TOKEN_PATH", hf_home / "token")) >> options.token;
  options.hub_cache = folder("HF_HUB_CACHE", folder("HUGGINGFACE_HUB_CACHE", hf_home / "hub"));
  options.cache = folder("HUNCH_CACHE", caches / "hunch");
  options.ca_bundle = folder("CURL_CA_BUNDLE", folder("SSL_CERT_FILE", ""));
  options.offline = is_on(variable("HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE");
  options.gguf_folders = {{"LM Studio", home() / ".lmstudio/models"},
                          {"LM Studio", home() / ".cache/lm-studio/models"},
                          {"llama.cpp", folder("LLAMA_CACHE", caches / "llama.cpp")},
                          {"llama.cpp", home() / "Library/Caches/llama.cpp"}};
  options.ollama_folders = {folder("OLLAMA_MODELS", home() / ".ollama/models")};
  if (!variable("OLLAMA_MODELS"))
    options.ollama_folders.emplace_back("/usr/share/ollama/.ollama/models");  // its service's
  return options;
}

void override_hub_options(const std::optional<std::string>& token, bool offline) {
  if (token) setenv("HF_TOKEN", token->c_str(), 1);
  if (offline) setenv("HF_HUB_OFFLINE", "1", 1);
}

std::string default_device() { return variable("HUNCH_DEVICE").value_or("auto"); }

path state_folder() { return folder("XDG_STATE_HOME", home() / ".local/state") / "hunch"; }

path model_file(const ModelChoice& model) {
  return resolve_adapted_model(model.name, model.adapters, hub_options(), terminal_reporter());
}

Model open_model(const ModelChoice& model) { return with_warnings(Model(model_file(model))); }

Model open_model(std::string_view name) { return open_model(ModelChoice{std::string(name)}); }

void open_drafter(std::string_view name, EngineOptions& options) {
  const std::filesystem::path file = resolve_model(name, hub_options(), terminal_reporter());
  if (BlockModel::is_in(file)) {
    options.block_model.emplace(file);
  } else {
    options.draft_model = with_warnings(Model(file));
  }
}

Tokenizer open_tokenizer(std::string_view name) {
  return with_warnings(Tokenizer(resolve_tokenizer(name, hub_options(), terminal_reporter())));
}

path file_like_llama_cpp(const ModelChoice& repository) {
  const std::string& name = repository.name;
  if (name.rfind(':') != name.find("://")) return model_file(repository);
  try {
    return model_file({name + ":Q4_K_M", repository.adapters});
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::not_found) return model_file(repository);
    if (error.kind() != ErrorKind::network) throw;
    HubOptions offline = hub_options();
    offline.offline = true;
    try {  // the file that an earlier start chose
      return resolve_adapted_model(name, repository.adapters, offline, terminal_reporter());
    } catch (const Error&) {
      throw Error(error.kind(), error.what());
    }
  }
}

void warn_of_untrained_context(const Model& model, int context) {
  if (context <= model.context_length()) return;
  print_notice(
      fmt::format("The model was trained for {} tokens; expect poor text beyond that.", model.context_length()));
}

}  // namespace hunch::cli

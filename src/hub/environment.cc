// The variables of huggingface_hub, llama.cpp and Ollama, for the program and for the Python package alike.

#include <algorithm>
#include <charconv>
#include <fstream>
#include <initializer_list>

#include "base/network_paths.h"
#include "base/os/conventions.h"
#include "base/os/process.h"
#include "hub/download/http.h"
#include "hunch/hub.h"

namespace hunch {
namespace {

class Variables {
 public:
  explicit Variables(const VariableLookup& lookup) : lookup_(lookup) {}

  // The first of these that is set and not empty.
  std::string first(std::initializer_list<const char*> names) const {
    for (const char* name : names) {
      if (std::string value = lookup_(name); !value.empty()) return value;
    }
    return "";
  }

  bool is_on(std::initializer_list<const char*> names) const {
    const std::string value = hub::lower_case(first(names));
    return value == "1" || value == "true" || value == "yes" || value == "on" || value == "enabled";
  }

  int number(const char* name) const {
    const std::string text = lookup_(name);
    int value = 0;
    std::from_chars(text.data(), text.data() + text.size(), value);
    return value;
  }

  std::filesystem::path home() const {
    if (const std::string set = lookup_(os::kHomeVariable); !set.empty()) return set;
    return os::account_home();
  }

  // As in huggingface_hub, "~", "$NAME" and "${NAME}" are expanded: no shell has seen the values of a .env file.
  std::filesystem::path place(std::initializer_list<const char*> names, const std::filesystem::path& fallback) const {
    std::string text = first(names);
    if (text.empty()) return fallback;
    if (text[0] == '~' && (text.size() == 1 || os::is_separator(text[1]))) text.replace(0, 1, home().string());
    for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at)) at = expand(text, at);
    return text;
  }

 private:
  // Replaces the reference that starts at `dollar`, if its variable is set. Returns where to search on.
  size_t expand(std::string& text, size_t dollar) const {
    constexpr const char* kNameLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
    const size_t braces = text[dollar + 1] == '{' ? 1 : 0;
    const size_t start = dollar + 1 + braces;
    const size_t end = std::min(text.find_first_not_of(kNameLetters, start), text.size());
    const std::string value = braces == 0 || text[end] == '}' ? lookup_(text.substr(start, end - start)) : "";
    if (value.empty()) return dollar + 1;
    text.replace(dollar, end + braces - dollar, value);
    return dollar + value.size();
  }

  const VariableLookup& lookup_;
};

std::string without_last_slashes(const std::string& url) { return url.substr(0, url.find_last_not_of('/') + 1); }

void read_endpoint_and_token(const Variables& variables, const std::filesystem::path& hf_home, HubOptions& options) {
  const std::string own = variables.first({"HF_ENDPOINT"});
  const std::string mirror = variables.first({"MODEL_ENDPOINT"});
  const std::string hub = own.empty() ? options.endpoint : own;
  options.endpoint = mirror.empty() ? hub : mirror;

  if (variables.is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return;
  options.token = hub::trim(variables.first({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}));
  // Only huggingface_hub reads the login's file, and only llama.cpp knows MODEL_ENDPOINT, so neither sends it there.
  if (options.token.empty() && without_last_slashes(options.endpoint) == without_last_slashes(hub))
    std::ifstream(variables.place({"HF_TOKEN_PATH"}, hf_home / "token")) >> options.token;
}

}  // namespace

HubOptions hub_options_from(const VariableLookup& lookup) {
  const Variables variables(lookup);
  const std::filesystem::path home = variables.home();
  const std::filesystem::path caches = variables.place({"XDG_CACHE_HOME"}, home / ".cache");
  const std::filesystem::path hf_home = variables.place({"HF_HOME"}, caches / "huggingface");
  HubOptions options;
  read_endpoint_and_token(variables, hf_home, options);
  options.hub_cache = variables.place({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hf_home / "hub");
  options.cache = variables.place({"HUNCH_CACHE"}, caches / "hunch");
  for (const std::filesystem::path& folder : {options.hub_cache, options.cache}) refuse_network_path(folder.string());
  options.ca_bundle = variables.place({"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}, "");
  options.offline =
      variables.is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) || variables.is_on({"LLAMA_ARG_OFFLINE"});
  options.silent_seconds = std::max(options.silent_seconds, variables.number("HF_HUB_DOWNLOAD_TIMEOUT"));

  options.gguf_folders = {{"LM Studio", home / ".lmstudio/models"},
                          {"LM Studio", home / ".cache/lm-studio/models"},
                          {"llama.cpp", variables.place({"LLAMA_CACHE"}, caches / "llama.cpp")},
                          {"llama.cpp", home / "Library/Caches/llama.cpp"}};
  if (const std::filesystem::path windows_caches = variables.first({"LOCALAPPDATA"}); !windows_caches.empty())
    options.gguf_folders.push_back({"llama.cpp", windows_caches / "llama.cpp"});
  options.ollama_folders = {variables.place({"OLLAMA_MODELS"}, home / ".ollama/models")};
  const std::filesystem::path of_service = "/usr/share/ollama/.ollama/models";  // not absolute on Windows
  if (variables.first({"OLLAMA_MODELS"}).empty() && of_service.is_absolute())
    options.ollama_folders.push_back(of_service);
  return options;
}

}  // namespace hunch

#include "cli/environment.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <optional>

#include "cli/terminal.h"

namespace hunch::cli {
namespace {

using std::filesystem::path;

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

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

HubOptions hub_options() {
  const path caches = folder("XDG_CACHE_HOME", home() / ".cache");
  const path hf_home = folder("HF_HOME", caches / "huggingface");
  HubOptions options;
  options.endpoint = variable("HF_ENDPOINT").value_or(options.endpoint);
  options.token = variable("HF_TOKEN").value_or("");
  if (options.token.empty()) std::ifstream(folder("HF_TOKEN_PATH", hf_home / "token")) >> options.token;
  options.hub_cache = folder("HF_HUB_CACHE", hf_home / "hub");
  options.cache = folder("HUNCH_CACHE", caches / "hunch");
  options.ca_bundle = folder("CURL_CA_BUNDLE", folder("SSL_CERT_FILE", ""));
  options.offline = is_on("HF_HUB_OFFLINE");
  return options;
}

Model open_model(std::string_view name) {
  return with_warnings(Model(resolve_model(name, hub_options(), terminal_reporter())));
}

Tokenizer open_tokenizer(std::string_view name) {
  return with_warnings(Tokenizer(resolve_tokenizer(name, hub_options(), terminal_reporter())));
}

}  // namespace hunch::cli

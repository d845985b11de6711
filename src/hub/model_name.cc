#include "hub/model_name.h"

#include <algorithm>

#include "base/error.h"
#include "hub/files.h"

namespace hunch::hub {
namespace {

constexpr std::string_view kHubPrefix = "hf://";
constexpr size_t kMaxPartBytes = 96;  // the hub's own limit

// "--" is what stands for the slash in the cache, so it would make two names share a folder.
bool is_name_part(std::string_view part) {
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-' ||
           c == '.';
  };
  return !part.empty() && part.size() <= kMaxPartBytes && std::ranges::all_of(part, allowed) && part[0] != '.' &&
         part[0] != '-' && part.find("--") == std::string_view::npos && part.find("..") == std::string_view::npos;
}

}  // namespace

std::variant<std::filesystem::path, RepositoryName> parse_model_name(std::string_view name) {
  if (name.empty()) fail(ErrorKind::invalid_argument, "the model's name is empty");
  const bool must_be_remote = name.starts_with(kHubPrefix);
  std::error_code error;
  if (!must_be_remote && std::filesystem::exists(name, error)) return std::filesystem::path(name);

  const std::string_view rest = name.substr(must_be_remote ? kHubPrefix.size() : 0);
  const size_t colon = rest.find(':');
  const bool has_tag = colon != std::string_view::npos;
  const std::string_view id = rest.substr(0, colon);
  const std::string_view owner = id.substr(0, id.find('/'));
  const bool is_id = owner != id && is_name_part(owner) && is_name_part(id.substr(owner.size() + 1));
  if (is_id && has_tag) {
    if (colon + 1 == rest.size()) fail(ErrorKind::invalid_argument, "{} has no tag after its colon", name);
    return RepositoryName{std::string(id), std::string(rest.substr(colon + 1))};
  }
  if (is_id && must_be_remote) return RepositoryName{std::string(id)};

  if (error) fail(ErrorKind::io, "cannot open {}: {}", name, error.message());
  if (name.ends_with(".gguf") || name.ends_with(".safetensors")) fail(ErrorKind::not_found, "{}: no such file", name);
  if (!is_id) fail(ErrorKind::not_found, "{}: no such file or folder, and not a hub name like owner/repo", name);
  if (is_folder(owner)) {
    fail(ErrorKind::not_found, "{}: no such file or folder (for the hub's model, write {}{})", name, kHubPrefix, name);
  }
  return RepositoryName{std::string(id)};
}

}  // namespace hunch::hub

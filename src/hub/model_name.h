#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <variant>

namespace hunch::hub {

struct RepositoryName {
  std::string id;   // "owner/repo", safe in a URL and in a path
  std::string tag;  // what followed the colon, or empty
  // If set, `tag` is the whole name of a GGUF file of this commit, which does not become the cache's main one.
  std::string commit;
};

// Tells an existing file or folder from a name on the hub, and throws for anything else, a mistyped path above all.
std::variant<std::filesystem::path, RepositoryName> parse_model_name(std::string_view name);

}  // namespace hunch::hub

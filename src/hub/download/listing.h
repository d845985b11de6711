#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "hub/download/http.h"

namespace hunch::hub {

struct RemoteFile {
  std::string name;  // relative, and safe to join to a folder
  uint64_t size;
  bool is_lfs;
  // SHA-256 of the content if `is_lfs`, and otherwise git's hash of the blob. Empty where the hub hides it, as it does
  // from those without access to a gated model.
  std::string hash;
};

// The files of a repository at one commit. Everything in it has been checked to be safe in a path.
struct Listing {
  std::string commit;
  std::map<std::string, RemoteFile> files;
};

// Of a file's contents, for HttpClient.
std::string download_path(const std::string& repository, const std::string& commit, const RemoteFile& file);

// Of main, unless a commit is given.
Listing list_repository(HttpClient& http, const std::string& repository, const std::string& commit = "");

// Throws the reason for a refusal. `file` is empty for a request about the whole repository.
void expect_success(const Response& response, const HttpClient& http, std::string_view repository,
                    std::string_view file = {});

[[noreturn]] void fail_as_gated(const HttpClient& http, std::string_view repository);

}  // namespace hunch::hub

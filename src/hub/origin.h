#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "hunch/hub.h"

namespace hunch::hub {

// Where a model's GGUF file has come from, and what else is there. A converted copy has come from its source.
class Origin {
 public:
  struct Drafter {
    std::string name;  // below `folder`
    uint64_t bytes;
    bool is_on_disk;
  };

  Origin(const std::filesystem::path& gguf_file, HubOptions options);

  // A snapshot of the repository, or else the model's own folder.
  const std::filesystem::path& folder() const { return folder_; }
  // The GGUF file below `folder`; empty for safetensors.
  const std::string& file() const { return file_; }
  // Both are empty unless the model is in a Hugging Face cache.
  const std::string& repository() const { return repository_; }
  const std::string& commit() const { return commit_; }
  // With the cache that holds the model.
  const HubOptions& options() const { return options_; }

  // What its file, its repository and Ollama call the model.
  std::vector<std::string> names() const;
  bool is_ollamas() const;

  // The GGUF files of the folder, or the files that the repository is known to have, downloaded or not.
  std::vector<std::string> neighbours() const;
  // The drafters that are meant for the model, best first. Uses no network.
  std::vector<Drafter> drafters() const;
  // Whether the repository may have more of them, since it was another program that downloaded the model.
  bool lacks_listing() const;
  // One short attempt, whose result is kept for later runs. Throws if it fails.
  void fetch_listing(const Reporter& reporter) const;

 private:
  std::map<std::string, uint64_t> listed_files() const;  // with their sizes, if only the hub has them

  HubOptions options_;
  std::filesystem::path folder_;
  std::string file_;
  std::string repository_;
  std::string commit_;
};

}  // namespace hunch::hub

#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/block_checksums.h"
#include "hub/download/repository_cache.h"

namespace hunch::hub {

// A large file in the Hugging Face cache, whose blob is named by its SHA-256. That hash is too slow for every start, so
// it is compared once, and block checksums in hunch's own folder then stand for it.
class DownloadedFile {
 public:
  // Nothing unless `path` is a snapshot's link to such a blob, or the blob that hunch has moved there.
  static std::optional<DownloadedFile> at(const std::filesystem::path& path, const HubOptions& options);

  const std::string& hash() const { return hash_; }

  // Reads all of the file, and downloads it again if it is damaged. Throws if that is not possible.
  BlockChecksums verify(const Reporter& reporter) const;
  // The same, unless it has been done before, or there is nowhere to keep the result.
  void verify_once(const Reporter& reporter) const;
  // Its reads are verified if it has checksums.
  std::shared_ptr<const InputFile> open(const Reporter& reporter) const;

 private:
  RepositoryCache cache() const { return {options_, repository_}; }
  std::optional<BlockChecksums> stored_checksums() const;
  void download_again(const InputFile& damaged, const Reporter& reporter) const;

  std::filesystem::path path_;
  HubOptions options_;  // with the cache that holds the file
  std::string repository_;
  std::string commit_;
  std::string name_;
  std::string hash_;
};

}  // namespace hunch::hub

#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/block_checksums.h"
#include "hub/download/listing.h"

namespace hunch::hub {

// Reads all of `input`, and gives its checksums if it has the hash of `file`.
std::optional<BlockChecksums> checksums_if_right(const InputFile& input, const RemoteFile& file,
                                                 const Reporter& reporter);

// Downloads `file` of `repository` at `commit` to `destination`, which appears only once its hash is right. What has
// arrived is kept beside it for the next try. The caller holds the blob's lock.
BlockChecksums download_blob(HttpClient& http, const std::string& repository, const std::string& commit,
                             const RemoteFile& file, const std::filesystem::path& destination,
                             const Reporter& reporter);

}  // namespace hunch::hub

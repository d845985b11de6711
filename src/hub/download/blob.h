#pragma once

#include <filesystem>
#include <string>

#include "hub/download/listing.h"

namespace hunch::hub {

// Downloads `file` of `repository` at `commit` to `destination`, which appears only once its hash is right. What has
// arrived is kept beside it for the next try. The caller holds the blob's lock.
void download_blob(HttpClient& http, const std::string& repository, const std::string& commit, const RemoteFile& file,
                   const std::filesystem::path& destination, const Reporter& reporter);

}  // namespace hunch::hub

#include "hub/download/shared_blobs.h"

#include <utility>

#include "base/error.h"
#include "hub/digest.h"
#include "hub/files.h"

namespace hunch::hub {
namespace {

bool has_known_store(const std::filesystem::path& hub_cache) {
  try {
    return read_text(hub_cache / "blobs/.huggingface-shared-blobs", 16) == "1\n";
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

SharedBlobs::SharedBlobs(std::filesystem::path hub_cache) : hub_cache_(std::move(hub_cache)) {
  namespace fs = std::filesystem;
  if (!has_known_store(hub_cache_)) return;
  try {
    for (const fs::path& repository : fs::directory_iterator(hub_cache_)) {
      if (repository.filename().string().find("--") == std::string::npos || !is_directory(repository / "blobs"))
        continue;
      for (const fs::path& blob : fs::directory_iterator(repository / "blobs")) ++links_[link_target(blob).filename()];
    }
    knows_all_links_ = true;
  } catch (const fs::filesystem_error&) {  // another user's repository may need any of them
  }
}

bool SharedBlobs::is_payload(const std::filesystem::path& hub_cache, const std::filesystem::path& path) {
  const std::string hash = path.filename().string();
  return is_digest(hash) &&
         path.lexically_normal() == (hub_cache / "blobs" / hash.substr(0, 2) / hash).lexically_normal();
}

std::optional<std::filesystem::path> SharedBlobs::sole_payload_of(const std::filesystem::path& blob) const {
  const std::filesystem::path payload = link_target(blob);
  const auto links = links_.find(payload.filename());
  if (!knows_all_links_ || !is_payload(hub_cache_, payload) || links == links_.end() || links->second > 1)
    return std::nullopt;
  return payload;
}

void SharedBlobs::remove_if_unused(const std::filesystem::path& hub_cache, const std::filesystem::path& payload) {
  const FileLock lock(payload.string() + ".lock", "use a shared file", {});
  const SharedBlobs store(hub_cache);
  if (!store.knows_all_links_ || store.links_.contains(payload.filename())) return;
  remove_file(payload);
  remove_file(payload.string() + ".refs");
}

}  // namespace hunch::hub

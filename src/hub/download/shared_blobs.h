#pragma once

#include <filesystem>
#include <map>
#include <optional>

namespace hunch::hub {

// huggingface_hub's store of files that several repositories may share, as it was when this object was made:
//
//   blobs/.huggingface-shared-blobs    the version of the layout
//   blobs/XX/HASH                      contents; a repository's blob is then a link to this
//   blobs/XX/HASH.refs, HASH.lock      a list of those links, and the lock for adding one or deleting the contents
class SharedBlobs {
 public:
  explicit SharedBlobs(std::filesystem::path hub_cache);

  // Whether `path` has the place and the name of contents.
  static bool is_payload(const std::filesystem::path& hub_cache, const std::filesystem::path& path);
  // The contents behind a repository's blob, unless that is no such link or another repository may need them too.
  std::optional<std::filesystem::path> sole_payload_of(const std::filesystem::path& blob) const;
  // Deletes the contents if no repository links to them.
  static void remove_if_unused(const std::filesystem::path& hub_cache, const std::filesystem::path& payload);

 private:
  std::filesystem::path hub_cache_;
  // Counted from the links themselves, since the lists are only hints. Datasets and spaces count too.
  std::map<std::filesystem::path, int> links_;
  bool knows_all_links_ = false;
};

}  // namespace hunch::hub

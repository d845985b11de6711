#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/block_checksums.h"
#include "hub/download/listing.h"

namespace hunch::hub {

using FileSizes = std::map<std::string, uint64_t>;  // by name

// One repository's part of the Hugging Face cache, laid out and locked as Python's huggingface_hub does it:
//
//   models--OWNER--REPO/blobs/HASH               contents
//                      /snapshots/COMMIT/NAME    links to blobs
//                      /refs/main                a commit
//                      /.no_exist/COMMIT/NAME    empty; says that the commit has no such file
//   .locks/models--OWNER--REPO/HASH.lock
//
// Where links cannot be made, as on Windows, a snapshot holds the contents themselves.
//
// Safe across threads and processes.
class RepositoryCache {
 public:
  RepositoryCache(const HubOptions& options, std::string repository);

  // The names of those that the cache has a folder for.
  static std::vector<std::string> repositories(const std::filesystem::path& hub_cache);
  // The name of the one that `folder` is for, if it is a model's.
  static std::optional<std::string> repository_in(const std::filesystem::path& folder);

  const std::filesystem::path& folder() const { return folder_; }
  // An empty file in hunch's own folder, which says that hunch downloaded the blob of this name.
  std::filesystem::path receipt(const std::string& hash) const { return receipts_ / hash; }
  // Beside it: the block checksums of a blob whose hash was found right.
  std::filesystem::path checksums_file(const std::string& hash) const { return receipt(hash + ".checksums"); }
  // Does nothing if they cannot be written.
  void keep_checksums(const std::string& hash, const BlockChecksums& checksums) const;

  // Makes the blob itself the snapshot's file, and notes its hash. The caller holds the blob's lock.
  void move_blob(const std::string& commit, const RemoteFile& file) const;
  // That note, among the receipts, and the hash in it.
  std::filesystem::path move_note(const std::string& commit, const std::string& name) const;
  std::optional<std::string> moved_hash(const std::string& commit, const std::string& name) const;

  std::optional<std::string> main_commit() const;
  void set_main_commit(const std::string& commit) const;
  // Main first, then the others from the newest to the oldest.
  std::vector<std::string> commits() const;

  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  // The names of the snapshot's files whose contents are there.
  std::vector<std::string> files(const std::string& commit) const;

  bool is_known_absent(const std::string& commit, const std::string& name) const;
  void mark_absent(const std::string& commit, const std::string& name) const;

  // The GGUF files that the hub has at a commit, as kept among the receipts, so that a cached model's drafters are
  // known without a request. Keeping does nothing if they cannot be written.
  std::optional<FileSizes> gguf_listing(const std::string& commit) const;
  void keep_gguf_listing(const Listing& listing) const;

  bool has_link(const std::string& commit, const RemoteFile& file) const;
  bool has_blob(const RemoteFile& file) const;
  // Takes `file` out of the snapshot, and its blob too if asked to. Ignores errors, as the next does.
  void discard(const std::string& commit, const RemoteFile& file, bool with_blob) const;
  // Deletes the folder and the receipts, if only references and marks are left.
  void remove_if_empty() const;

  // Throws if the disk has no room for what is still missing of these.
  void expect_room(const std::string& commit, const std::vector<RemoteFile>& files) const;
  // Puts `file` in the snapshot, and downloads it unless the cache has its contents.
  void fetch(HttpClient& http, const std::string& commit, const RemoteFile& file, const Reporter& reporter) const;
  // Replaces a blob that is damaged, unless another process has done so since it was opened.
  void fetch_again(HttpClient& http, const std::string& commit, const RemoteFile& file, const InputFile& damaged,
                   const Reporter& reporter) const;

 private:
  void sign(const std::string& name, const std::string& text = "") const;  // writes that receipt
  // The caller of these three holds the blob's lock.
  // Without links, an unchanged file has no blob, but another snapshot has its contents. False if none has.
  bool copy_from_snapshot(const RemoteFile& file, const Reporter& reporter) const;
  void download(HttpClient& http, const std::string& commit, const RemoteFile& file, const Reporter& reporter) const;
  void link_blob(const std::string& commit, const RemoteFile& file) const;

  std::string repository_;
  std::filesystem::path folder_;
  std::filesystem::path locks_;
  std::filesystem::path receipts_;
};

}  // namespace hunch::hub

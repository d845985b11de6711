#include "hub/download/repository_cache.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/os/attributes.h"
#include "base/os/conventions.h"
#include "base/os/files.h"
#include "base/record_file.h"
#include "hub/digest.h"
#include "hub/download/blob.h"
#include "hub/download/shared_blobs.h"
#include "hub/files.h"
#include "hub/library/sources.h"

namespace hunch::hub {
namespace {

constexpr RecordFormat kGgufListing{"gguf-listing", 1};  // a record for each file, with the halves of its size

bool has_size(const std::filesystem::path& path, uint64_t size) { return size_of_file(path) == size; }

void copy_whole(const InputFile& from, const std::filesystem::path& to) {
  OutputFile copy(to);
  const BlockChecksums read_through(from, [&](std::string_view chunk) { copy.write(chunk); });
  copy.commit();
}

}  // namespace

RepositoryCache::RepositoryCache(const HubOptions& options, std::string repository)
    : repository_(std::move(repository)) {
  const std::filesystem::path& hub_cache = options.hub_cache;
  if (hub_cache.empty()) fail(ErrorKind::invalid_argument, "no folder is set for downloaded models");
  std::string name = "models--" + repository_;
  name.replace(name.find('/'), 1, "--");
  folder_ = hub_cache / name;
  locks_ = hub_cache / ".locks" / name;
  if (!options.cache.empty()) receipts_ = options.cache / "fetched" / name;
}

std::optional<std::string> RepositoryCache::repository_in(const std::filesystem::path& folder) {
  constexpr std::string_view kStart = "models--";
  std::string name = folder.filename().string();
  const size_t slash = name.find("--", kStart.size());
  if (!name.starts_with(kStart) || slash == std::string::npos) return std::nullopt;
  return name.replace(slash, 2, "/").substr(kStart.size());
}

std::vector<std::string> RepositoryCache::repositories(const std::filesystem::path& hub_cache) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(hub_cache, absent)) {
    if (const auto name = repository_in(entry)) names.push_back(*name);
  }
  std::ranges::sort(names);
  return names;
}

void RepositoryCache::expect_room(const std::string& commit, const std::vector<RemoteFile>& files) const {
  uint64_t missing = 0;
  for (const RemoteFile& file : files) {
    const std::filesystem::path blob = folder_ / "blobs" / file.hash;
    if (has_link(commit, file) || has_blob(file)) continue;
    missing += file.size - std::min(size_of_file(blob.string() + ".incomplete").value_or(0), file.size);
  }
  expect_disk_room(folder_, missing, "the download of " + repository_);
}

std::optional<std::string> RepositoryCache::main_commit() const {
  try {
    std::string commit = read_text(folder_ / "refs/main", 2 * kSha256Digits);
    commit.erase(commit.find_last_not_of("\r\n") + 1);
    if (is_digest(commit)) return commit;
  } catch (const Error&) {
    // An unreadable reference is as good as none: the hub is asked again.
  }
  return std::nullopt;
}

void RepositoryCache::set_main_commit(const std::string& commit) const {
  if (main_commit() != commit) write_text(folder_ / "refs/main", commit);  // Python allows no line end here
}

std::vector<std::string> RepositoryCache::commits() const {
  const std::optional<std::string> main = main_commit();
  std::vector<std::pair<std::filesystem::file_time_type, std::string>> dated;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder_ / "snapshots", absent)) {
    const std::string commit = entry.path().filename().string();
    if (!is_digest(commit)) continue;
    dated.emplace_back(commit == main ? std::filesystem::file_time_type::max() : os::time_written(entry), commit);
  }
  std::sort(dated.rbegin(), dated.rend());
  std::vector<std::string> sorted(dated.size());
  std::ranges::transform(dated, sorted.begin(), [](const auto& pair) { return pair.second; });
  return sorted;
}

std::vector<std::string> RepositoryCache::files(const std::string& commit) const {
  const std::filesystem::path root = snapshot(commit);
  std::vector<std::string> names;
  std::error_code absent;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root, absent)) {
    if (is_file(entry.path())) names.push_back(entry.path().lexically_relative(root).generic_string());
  }
  return names;
}

bool RepositoryCache::is_known_absent(const std::string& commit, const std::string& name) const {
  return is_file(folder_ / ".no_exist" / commit / name);
}

void RepositoryCache::mark_absent(const std::string& commit, const std::string& name) const {
  if (!is_known_absent(commit, name)) write_text(folder_ / ".no_exist" / commit / name, "");
}

std::optional<FileSizes> RepositoryCache::gguf_listing(const std::string& commit) const try {
  if (receipts_.empty()) return std::nullopt;
  FileSizes files;
  for (const auto& [name, halves] : kGgufListing.read(receipt(commit + ".listing"))) {
    if (halves.size() == 2 && is_contained_name(name))
      files[name] = uint64_t{static_cast<uint32_t>(halves[0])} << 32 | static_cast<uint32_t>(halves[1]);
  }
  return files;
} catch (const Error&) {
  return std::nullopt;
}

void RepositoryCache::keep_gguf_listing(const Listing& listing) const try {
  if (receipts_.empty()) return;
  Records records;
  for (const auto& [name, file] : listing.files) {
    if (name.ends_with(".gguf"))
      records[name] = {static_cast<int32_t>(file.size >> 32), static_cast<int32_t>(file.size)};
  }
  make_folders(receipts_);
  kGgufListing.write(receipt(listing.commit + ".listing"), records);
} catch (const Error&) {  // then the hub is asked again
}

bool RepositoryCache::has_link(const std::string& commit, const RemoteFile& file) const {
  return has_size(snapshot(commit) / file.name, file.size);
}

bool RepositoryCache::has_blob(const RemoteFile& file) const {
  return has_size(folder_ / "blobs" / file.hash, file.size);
}

void RepositoryCache::discard(const std::string& commit, const RemoteFile& file, bool with_blob) const {
  std::error_code ignored;
  remove(snapshot(commit) / file.name, ignored);
  if (files_below(snapshot(commit)).empty()) remove_all(snapshot(commit), ignored);
  if (!with_blob || file.hash.empty()) return;
  remove(folder_ / "blobs" / file.hash, ignored);
  if (receipts_.empty()) return;
  for (const char* suffix : {"", ".incomplete", ".checksums"}) remove(receipt(file.hash + suffix), ignored);
}

void RepositoryCache::remove_if_empty() const {
  if (!files_below(folder_ / "snapshots").empty() || !files_below(folder_ / "blobs").empty()) return;
  std::error_code ignored;
  remove_all(folder_, ignored);
  if (!receipts_.empty()) remove_all(receipts_, ignored);
}

void RepositoryCache::fetch(HttpClient& http, const std::string& commit, const RemoteFile& file,
                            const Reporter& reporter) const {
  if (has_link(commit, file)) return;
  if (file.hash.empty()) fail_as_gated(http, repository_);

  const FileLock lock(locks_ / (file.hash + ".lock"), "download " + file.name, reporter);
  if (has_link(commit, file)) return;
  if (!has_blob(file) && !copy_from_snapshot(file, reporter)) download(http, commit, file, reporter);
  link_blob(commit, file);
}

void RepositoryCache::fetch_again(HttpClient& http, const std::string& commit, const RemoteFile& file,
                                  const InputFile& damaged, const Reporter& reporter) const {
  if (file.hash.empty()) fail_as_gated(http, repository_);
  const FileLock lock(locks_ / (file.hash + ".lock"), "download " + file.name, reporter);
  if (damaged.has_changed() && checksums_if_right(InputFile(damaged.path()), file, reporter)) return;
  expect_disk_room(folder_, file.size, "the download of " + repository_);
  const std::filesystem::path hub_cache = folder_.parent_path(), payload = link_target(folder_ / "blobs" / file.hash);
  download(http, commit, file, reporter);
  link_blob(commit, file);
  if (SharedBlobs::is_payload(hub_cache, payload)) SharedBlobs::remove_if_unused(hub_cache, payload);
}

// A hard link would count as a change to the older file, which a running program may have open.
bool RepositoryCache::copy_from_snapshot(const RemoteFile& file, const Reporter& reporter) const {
  for (const std::string& commit : commits()) {
    const std::filesystem::path older = snapshot(commit) / file.name;
    // Other programs leave no note.
    if (!has_link(commit, file) || !link_target(older).empty() ||
        moved_hash(commit, file.name).value_or(file.hash) != file.hash)
      continue;
    std::optional<InputFile> input;
    try {
      input.emplace(older);
    } catch (const Error&) {  // another user's, perhaps
      continue;
    }
    const std::optional<BlockChecksums> checksums = checksums_if_right(*input, file, reporter);
    if (!checksums) continue;
    make_folders(folder_ / "blobs");
    copy_whole(*input, folder_ / "blobs" / file.hash);
    sign(file.hash);
    if (file.is_lfs) keep_checksums(file.hash, *checksums);
    return true;
  }
  return false;
}

void RepositoryCache::sign(const std::string& name, const std::string& text) const try {
  if (!receipts_.empty()) write_text(receipt(name), text);
} catch (const Error&) {  // then `hunch rm` asks first
}

void RepositoryCache::download(HttpClient& http, const std::string& commit, const RemoteFile& file,
                               const Reporter& reporter) const {
  make_folders(folder_ / "blobs");
  sign(file.hash + ".incomplete");
  const BlockChecksums checksums =
      download_blob(http, repository_, commit, file, folder_ / "blobs" / file.hash, reporter);
  sign(file.hash);
  if (file.is_lfs) keep_checksums(file.hash, checksums);
}

void RepositoryCache::keep_checksums(const std::string& hash, const BlockChecksums& checksums) const {
  if (receipts_.empty()) return;
  try {
    make_folders(receipts_);
    checksums.save(checksums_file(hash));
  } catch (const Error&) {  // then the hash is compared again
  }
}

void RepositoryCache::link_blob(const std::string& commit, const RemoteFile& file) const {
  const std::filesystem::path link = snapshot(commit) / file.name, blob = folder_ / "blobs" / file.hash;
  make_folders(link.parent_path());
  if (link_target(link) == blob.lexically_normal()) return;  // the link was there, and only its blob was not
  if (os::kMakesLinks) {
    std::filesystem::remove(link);
    std::error_code no_links;  // on exFAT, for one
    std::filesystem::create_symlink(blob.lexically_relative(link.parent_path()), link, no_links);
    if (!no_links) return;
  }
  move_blob(commit, file);
}

void RepositoryCache::move_blob(const std::string& commit, const RemoteFile& file) const {
  const std::filesystem::path place = snapshot(commit) / file.name, blob = folder_ / "blobs" / file.hash;
  const auto links_to_blob = [&](const std::string& name) {
    return link_target(folder_ / "snapshots" / name) == blob.lexically_normal();
  };
  if (std::ranges::any_of(files_below(folder_ / "snapshots"), links_to_blob)) {  // by a program that may make links
    copy_whole(InputFile(blob), place);
  } else if (!os::replace_file(blob, place)) {
    fail_from_errno("create", place);
  }
  sign(move_note(commit, file.name).filename().string(), file.hash);
}

std::filesystem::path RepositoryCache::move_note(const std::string& commit, const std::string& name) const {
  return receipt(Digest(Digest::Algorithm::sha1).add(commit + "/" + name).finish() + ".moved");
}

std::optional<std::string> RepositoryCache::moved_hash(const std::string& commit, const std::string& name) const try {
  if (receipts_.empty() || !is_file(move_note(commit, name))) return std::nullopt;
  const std::string hash = read_text(move_note(commit, name), kSha256Digits);
  return is_digest(hash) ? std::optional(hash) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace hunch::hub

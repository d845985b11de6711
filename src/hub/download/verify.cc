#include "hub/download/verify.h"

#include "base/error.h"
#include "base/network_paths.h"
#include "base/os/files.h"
#include "base/verified_file.h"
#include "hub/digest.h"
#include "hub/download/blob.h"
#include "hub/files.h"

namespace hunch::hub {

std::optional<DownloadedFile> DownloadedFile::at(const std::filesystem::path& path, const HubOptions& options) {
  const std::filesystem::path link = full_path(path);
  const std::filesystem::path blob = link_target(link);
  std::filesystem::path folder = blob.empty() ? link : blob.parent_path().parent_path();
  while (blob.empty() && folder.has_relative_path() && !RepositoryCache::repository_in(folder))
    folder = folder.parent_path();
  const std::optional<std::string> repository = RepositoryCache::repository_in(folder);
  const std::string place = link.lexically_relative(folder / "snapshots").generic_string();  // COMMIT/NAME
  const std::string commit = place.substr(0, place.find('/'));
  if (!repository || (!blob.empty() && blob.parent_path().filename() != "blobs") || !is_digest(commit) ||
      commit == place)
    return std::nullopt;
  DownloadedFile file;
  file.path_ = path;
  file.options_ = options;
  file.options_.hub_cache = folder.parent_path();
  file.repository_ = *repository;
  file.commit_ = commit;
  file.name_ = place.substr(commit.size() + 1);
  file.hash_ = blob.empty() ? file.cache().moved_hash(commit, file.name_).value_or("") : blob.filename().string();
  if (file.hash_.size() != kSha256Digits || !is_digest(file.hash_)) return std::nullopt;
  return file;
}

std::optional<BlockChecksums> DownloadedFile::stored_checksums() const {
  if (options_.cache.empty()) return std::nullopt;
  return load_checksums(cache().checksums_file(hash_));
}

BlockChecksums DownloadedFile::verify(const Reporter& reporter) const {
  const InputFile file(path_);
  const std::optional<BlockChecksums> stored = stored_checksums();
  if (stored && BlockChecksums(file, [&](std::string_view) { reporter.throw_if_cancelled(); }) == *stored)
    return *stored;
  if (const auto checksums = checksums_if_right(file, {name_, file.size(), true, hash_}, reporter)) {
    cache().keep_checksums(hash_, *checksums);
    return *checksums;
  }
  try {
    download_again(file, reporter);
  } catch (const Error& error) {
    fail(ErrorKind::bad_file, "{} of {} is damaged in {}, and cannot be downloaded again: {}", name_, repository_,
         options_.hub_cache.string(), error.what());
  }
  return BlockChecksums(InputFile(path_));
}

void DownloadedFile::verify_once(const Reporter& reporter) const {
  if (options_.cache.empty() || stored_checksums()) return;
  const std::filesystem::path folder = cache().checksums_file(hash_).parent_path();
  std::error_code ignored;
  create_directories(folder, ignored);
  if (os::can_write_in(folder)) verify(reporter);
}

void DownloadedFile::download_again(const InputFile& damaged, const Reporter& reporter) const {
  if (options_.offline) fail(ErrorKind::not_found, "offline mode forbids it");
  reporter.notice(fmt::format("{} of {} is damaged; downloading it again", name_, repository_));
  HttpClient http(options_, reporter);
  // The listing has the true size of a file that was cut short.
  const Listing listing = list_repository(http, repository_, commit_);
  if (!listing.files.contains(name_)) fail(ErrorKind::not_found, "the hub has no such file");
  cache().fetch_again(http, commit_, listing.files.at(name_), damaged, reporter);
}

std::shared_ptr<const InputFile> DownloadedFile::open(const Reporter& reporter) const {
  std::optional<BlockChecksums> checksums = stored_checksums();
  if (!checksums) return std::make_shared<const InputFile>(path_);
  return std::make_shared<const VerifiedFile>(path_, std::move(*checksums),
                                              [file = *this, reporter] { return file.verify(reporter); });
}

}  // namespace hunch::hub

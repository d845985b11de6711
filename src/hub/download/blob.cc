#include "hub/download/blob.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/os/files.h"
#include "hub/digest.h"

namespace hunch::hub {
namespace {

constexpr uint64_t kSlowHashBytes = 64 << 20;  // smaller files are checked too fast to be worth a report

// The part of a download that has arrived. It outlives the process, unless it is empty.
class PartialFile {
 public:
  explicit PartialFile(std::filesystem::path path)
      : path_(std::move(path)), fd_(os::open_file(path_, os::Access::write)) {
    const std::optional<FileState> state = fd_.get() < 0 ? std::nullopt : os::state_of(fd_.get());
    if (!state) fail_from_errno("create", path_);
    size_ = state->size;
  }
  ~PartialFile() {
    if (const auto state = os::state_of(fd_.get()); state && state->size == 0) os::delete_file(path_);
  }

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }

  void write(uint64_t offset, std::string_view bytes) {
    if (bytes.empty()) return;
    size_ = std::max(size_, offset + bytes.size());
    write_all(fd_.get(), path_, bytes, offset);
  }

  void clear() {
    if (!os::resize(fd_.get(), 0)) fail_from_errno("write", path_);
    size_ = 0;
  }

  void commit(const std::filesystem::path& destination) {
    if (!os::sync(fd_.get())) fail_from_errno("write", path_);
    fd_ = Descriptor();
    if (!os::replace_file(path_, destination)) fail_from_errno("create", destination);
  }

 private:
  std::filesystem::path path_;
  Descriptor fd_;
  uint64_t size_ = 0;
};

}  // namespace

std::optional<BlockChecksums> checksums_if_right(const InputFile& input, const RemoteFile& file,
                                                 const Reporter& reporter) {
  Digest digest(file.hash.size() == kSha1Digits ? Digest::Algorithm::sha1 : Digest::Algorithm::sha256);
  if (!file.is_lfs) digest.add(fmt::format("blob {}{}", file.size, '\0'));
  const std::string task = "Checking " + file.name;
  uint64_t done = 0;
  BlockChecksums checksums(input, [&](std::string_view chunk) {
    digest.add(chunk);
    done += chunk.size();
    if (input.size() >= kSlowHashBytes) reporter.progress(task, done, input.size());
  });
  if (digest.finish() != file.hash) return std::nullopt;
  return checksums;
}

BlockChecksums download_blob(HttpClient& http, const std::string& repository, const std::string& commit,
                             const RemoteFile& file, const std::filesystem::path& destination,
                             const Reporter& reporter) {
  const std::string path = download_path(repository, commit, file);
  const std::string task = "Downloading " + file.name;
  PartialFile partial(destination.string() + ".incomplete");
  const auto receive = [&](uint64_t offset, std::string_view bytes) {
    if (offset + bytes.size() > file.size) {
      partial.clear();
      fail(ErrorKind::network, "the download of {} is broken: it goes on past its {} bytes", file.name, file.size);
    }
    partial.write(offset, bytes);
    reporter.progress(task, offset + bytes.size(), file.size);
  };

  if (partial.size() > file.size) partial.clear();
  while (true) {
    const uint64_t kept = partial.size();
    if (kept < file.size) {
      reporter.progress(task, kept, file.size);
      const Response response = http.get_from(path, kept, receive);
      if (constexpr uint64_t kLargestPlainFile = 50'000'000'000;
          response.status == 400 && file.size > kLargestPlainFile) {
        fail(ErrorKind::network,
             "{} is too large for a plain download; run `hf download {} {}`, whose cache hunch uses", file.name,
             repository, file.name);
      }
      expect_success(response, http, repository, file.name);
    }
    if (partial.size() < file.size) {
      fail(ErrorKind::network, "the download of {} is broken: it ends after {} of {} bytes", file.name, partial.size(),
           file.size);
    }
    // From the disk, since it may have come from several runs.
    if (auto checksums = checksums_if_right(InputFile(partial.path()), file, reporter)) {
      partial.commit(destination);
      return std::move(*checksums);
    }
    partial.clear();
    if (kept == 0) fail(ErrorKind::network, "the download of {} is broken: its hash is not {}", file.name, file.hash);
    reporter.notice(fmt::format("The resumed download of {} has the wrong hash; starting over", file.name));
  }
}

}  // namespace hunch::hub

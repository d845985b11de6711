#include "hub/files.h"

#include <algorithm>
#include <cerrno>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/file_names.h"
#include "base/os/files.h"

namespace hunch::hub {
namespace {

constexpr size_t kMaxNameBytes = 1024;

bool still_names(const std::filesystem::path& path, const Descriptor& fd) {
  const std::optional<FileState> opened = os::state_of(fd.get());
  if (!opened) fail_from_errno("lock", path);
  const std::optional<FileState> named = FileState::of(path);
  return named && named->inode == opened->inode;
}

}  // namespace

std::optional<uint64_t> size_of_file(const std::filesystem::path& path) {
  const std::optional<FileState> state = FileState::of(path);
  return state && state->kind == FileState::Kind::regular ? std::optional(state->size) : std::nullopt;
}

bool is_file(const std::filesystem::path& path) { return size_of_file(path).has_value(); }

bool is_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

std::filesystem::path link_target(const std::filesystem::path& link) {
  const std::filesystem::path target = os::read_link(link);
  return target.empty() ? target : (link.parent_path() / target).lexically_normal();
}

void remove_file(const std::filesystem::path& path) {
  if (os::delete_file(path)) return;  // also one whose path is too long for MinGW's library
  if (std::error_code error; !remove(path, error) && error)
    fail(ErrorKind::io, "cannot delete {}: {}", path.string(), error.message());
}

std::optional<BlockChecksums> load_checksums(const std::filesystem::path& table) {
  try {
    return BlockChecksums::load(table);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void make_folders(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail(ErrorKind::io, "cannot create the folder {}: {}", path.string(), error.message());
}

void expect_disk_room(std::filesystem::path folder, uint64_t bytes, std::string_view what) {
  while (!is_folder(folder) && folder.has_relative_path()) folder = folder.parent_path();
  std::error_code unknown;
  const std::filesystem::space_info disk = std::filesystem::space(folder.empty() ? "." : folder, unknown);
  if (unknown || disk.capacity == 0 || bytes <= disk.available) return;  // some network file systems report nothing
  fail(ErrorKind::io, "{} needs {} MB, and the disk of {} has {} MB free; `hunch list` shows what models take", what,
       bytes / 1'000'000 + 1, folder.empty() ? "." : folder.string(), disk.available / 1'000'000);
}

void write_text(const std::filesystem::path& path, std::string_view text) {
  make_folders(path.parent_path());
  OutputFile file(path);
  file.write(text);
  file.commit();
}

std::string read_text(const std::filesystem::path& path, size_t max_bytes) {
  const InputFile file(path);
  if (file.size() > max_bytes) {
    fail(ErrorKind::bad_file, "{} is larger than the limit of {} bytes", path.string(), max_bytes);
  }
  std::string text(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  reject_lfs_pointer(text, path);
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

void reject_lfs_pointer(std::string_view start, const std::filesystem::path& path) {
  if (start.starts_with("version https://git-lfs")) {
    fail(ErrorKind::bad_file, "{} is a git-lfs pointer, not the file itself; run `git lfs pull`", path.string());
  }
}

bool is_contained_name(std::string_view name, os::Naming naming) {
  if (name.empty() || name.size() > kMaxNameBytes) return false;
  if (std::ranges::any_of(name, [](unsigned char c) { return c < ' ' || c == '\\'; })) return false;
  for (size_t start = 0, end = 0; start <= name.size(); start = end + 1) {
    end = std::min(name.find('/', start), name.size());
    if (!is_file_name(name.substr(start, end - start), naming)) return false;
  }
  return true;
}

void pause(std::chrono::milliseconds time, const Reporter& reporter) {
  constexpr std::chrono::milliseconds kSlice(50);
  for (; time.count() > 0; time -= kSlice) {
    reporter.throw_if_cancelled();
    std::this_thread::sleep_for(std::min(time, kSlice));
  }
}

FileLock::FileLock(const std::filesystem::path& path, std::string_view job, const Reporter& reporter) {
  make_folders(path.parent_path());
  bool has_waited = false;
  // Python's holders may delete the lock file as they leave, and a lock on a deleted file excludes nobody.
  do {
    fd_ = os::open_file(path, os::Access::lock_file);
    if (fd_.get() < 0) fail_from_errno("create", path);
    while (!os::lock(fd_.get(), os::Lock::now)) {
      if (errno != EWOULDBLOCK) fail_from_errno("lock", path);
      if (!std::exchange(has_waited, true)) reporter.notice(fmt::format("Waiting for another process to {}", job));
      pause(std::chrono::milliseconds(50), reporter);
    }
  } while (!still_names(path, fd_));
}

}  // namespace hunch::hub

#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cassert>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/system.h"

namespace hunch {
namespace {

FileState state_from(const struct stat& status) {
  const auto nanoseconds = [](timespec time) {  // unsigned, since a time may be set to anything
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return {.device = status.st_dev,
          .inode = status.st_ino,
          .size = static_cast<uint64_t>(status.st_size),
          .written = nanoseconds(status.st_mtim),
          .changed = nanoseconds(status.st_ctim),
          .is_deleted = status.st_nlink == 0};
}

}  // namespace

void fail_from_errno(std::string_view action, const std::filesystem::path& path) {
  const int code = errno;
  fail(code == ENOENT ? ErrorKind::not_found : ErrorKind::io, "cannot {} {}: {}", action, path.string(),
       std::generic_category().message(code));
}

Descriptor::Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(fd_, other.fd_);
  return *this;
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

std::optional<FileState> FileState::of(const std::filesystem::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? std::optional(state_from(status)) : std::nullopt;
}

// O_NONBLOCK keeps a named pipe from blocking the open; it means nothing to a regular file.
InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), fd_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status {};
  if (fd_.get() < 0 || fstat(fd_.get(), &status) != 0) fail_from_errno("open", path_);
  if (!S_ISREG(status.st_mode)) fail(ErrorKind::bad_file, "{} is not a regular file", path_.string());
  opened_ = state_from(status);
  std::error_code ignored;
  absolute_path_ = absolute(path_, ignored);
}

// A write sets the times before it changes a byte, so a look at them after the read misses nothing.
void InputFile::read(uint64_t offset, std::span<std::byte> out) const {
  try {
    read_unchecked(offset, out);
  } catch (const Error&) {
    if (!was_written()) throw;
  }
  if (was_written()) fail_as_changed();
}

std::span<std::byte> InputFile::read_uncached(uint64_t offset, size_t size, std::span<std::byte> room) const {
  const std::span<std::byte> blocks = read_blocks_around(offset, size, room);
  if (!blocks.empty() && !was_written()) return blocks.subspan(offset % kAlignment, size);
  read(offset, room.first(size));  // which also names the cause of a failure
  return room.first(size);
}

std::span<std::byte> InputFile::read_blocks_around(uint64_t offset, size_t size, std::span<std::byte> room) const {
  assert(room.size() >= room_for(size));
  std::call_once(reopened_, [this] { uncached_fd_ = os::reopen_uncached(fd_); });
  const size_t needed = offset % kAlignment + size;
  const ssize_t count = pread(uncached_fd_.get(), room.data(), round_up(needed, kAlignment),
                              static_cast<off_t>(offset - offset % kAlignment));
  return room.first(std::cmp_less(count, needed) ? 0 : count);
}

bool InputFile::was_written() const {
  struct stat status {};
  if (fstat(fd_.get(), &status) != 0) return true;  // NFS forgets a file that another machine replaced
  const FileState now = state_from(status);
  // Losing its name also sets a file's ctime.
  return now.size != opened_.size || now.written != opened_.written ||
         (now.changed != opened_.changed && !now.is_deleted);
}

bool InputFile::has_changed() const {
  const std::optional<FileState> named = FileState::of(absolute_path_);
  return was_written() || (named && (named->device != opened_.device || named->inode != opened_.inode));
}

void InputFile::fail_as_changed() const {
  fail(ErrorKind::io, "{} has changed since it was opened; open it again", path_.string());
}

void InputFile::read_unchecked(uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(fd_.get(), out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_from_errno("read", path_);
    if (count == 0) fail(ErrorKind::bad_file, "{} is truncated: it ends before byte {}", path_.string(), offset + 1);
    out = out.subspan(count);
    offset += count;
  }
}

OutputFile::OutputFile(std::filesystem::path path, Readers readers) : path_(std::move(path)) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path_, ignored);
  if (std::filesystem::exists(status) && !std::filesystem::is_regular_file(status)) {
    fail(ErrorKind::invalid_argument, "cannot write {}: it is not a regular file", path_.string());
  }
  const std::filesystem::path folder = path_.has_parent_path() ? path_.parent_path() : ".";
  std::random_device random;
  temporary_ = folder / fmt::format(".hunch-{:08x}{:08x}.tmp", random(), random());
  fd_ = os::open_unnamed(folder);
  const mode_t mode = readers == Readers::owner ? 0600 : 0666;
  if (fd_.get() >= 0 && (readers == Readers::all || fchmod(fd_.get(), mode) == 0)) return;
  fd_ = Descriptor(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (fd_.get() < 0) fail_from_errno("create", path_);
  named_ = true;
}

OutputFile::~OutputFile() {
  if (named_) unlink(temporary_.c_str());
}

void OutputFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd_.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_from_errno("write", path_);
    bytes = bytes.subspan(count);
    size_ += count;
  }
}

void OutputFile::commit() {
  if (fsync(fd_.get()) != 0) fail_from_errno("write", path_);
  if (!named_ && !os::give_name(fd_, temporary_)) fail_from_errno("create", path_);
  named_ = true;
  if (rename(temporary_.c_str(), path_.c_str()) != 0) fail_from_errno("create", path_);
  named_ = false;
}

void restrict_to_owner(const std::filesystem::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))) return;
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) chmod(path.c_str(), status.st_mode & S_IRWXU);
}

std::string read_descriptor(int fd, const std::filesystem::path& name, size_t max_bytes) {
  std::string bytes;
  std::array<char, 65536> buffer;
  while (true) {
    const ssize_t count = ::read(fd, buffer.data(), buffer.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_from_errno("read", name);
    if (count == 0) return bytes;
    if (bytes.size() + count > max_bytes) {
      fail(ErrorKind::bad_file, "{} is larger than the limit of {} bytes", name.string(), max_bytes);
    }
    bytes.append(buffer.data(), count);
  }
}

std::string read_file(const std::filesystem::path& path, size_t max_bytes) {
  const Descriptor fd(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (fd.get() < 0) fail_from_errno("open", path);
  if (std::error_code no_file; file_size(path, no_file) > max_bytes && !no_file)
    fail(ErrorKind::bad_file, "{} is larger than the limit of {} bytes", path.string(), max_bytes);
  return read_descriptor(fd.get(), path, max_bytes);
}

}  // namespace hunch

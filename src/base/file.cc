#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/system.h"

namespace hunch {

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

// O_NONBLOCK keeps a named pipe from blocking the open; it means nothing to a regular file.
InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), fd_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status {};
  if (fd_.get() < 0 || fstat(fd_.get(), &status) != 0) fail_from_errno("open", path_);
  if (!S_ISREG(status.st_mode)) fail(ErrorKind::bad_file, "{} is not a regular file", path_.string());
  size_ = status.st_size;
}

void InputFile::read(uint64_t offset, std::span<std::byte> out) const {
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

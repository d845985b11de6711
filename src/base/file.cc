#include "base/file.h"

#include <array>
#include <cassert>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/network_paths.h"
#include "base/os/files.h"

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
  if (fd_ >= 0) os::close_file(fd_);
}

std::optional<FileState> FileState::of(const std::filesystem::path& path) { return os::state_of(path); }

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), fd_(os::open_file(path_, os::Access::read_at)) {
  const std::optional<FileState> state = fd_.get() < 0 ? std::nullopt : os::state_of(fd_.get());
  if (!state) fail_from_errno("open", path_);
  if (state->kind != FileState::Kind::regular) fail(ErrorKind::bad_file, "{} is not a regular file", path_.string());
  opened_ = *state;
  std::error_code ignored;
  absolute_path_ = is_network_path(path_.string()) ? path_ : absolute(path_, ignored);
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
  const int64_t count =
      os::read_at(uncached_fd_.get(), offset - offset % kAlignment, room.first(round_up(needed, kAlignment)));
  return room.first(std::cmp_less(count, needed) ? 0 : count);
}

bool InputFile::was_written() const {
  const std::optional<FileState> now = os::size_and_times_of(fd_.get());
  if (!now) return true;  // NFS forgets a file that another machine replaced
  // Losing its name also sets a file's ctime.
  return now->size != opened_.size || now->written != opened_.written ||
         (now->changed != opened_.changed && !now->is_deleted);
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
    const int64_t count = os::read_at(fd_.get(), offset, out);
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
  fd_ = os::open_unnamed(temporary_, readers);
  if (fd_.get() >= 0) return;
  fd_ = os::open_file(temporary_, os::Access::create, readers);
  if (fd_.get() < 0) fail_from_errno("create", path_);
  named_ = true;
}

OutputFile::~OutputFile() {
  if (named_) os::delete_file(temporary_);
}

void OutputFile::write(std::span<const std::byte> bytes) {
  write_all(fd_.get(), path_, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  size_ += bytes.size();
}

void OutputFile::commit() {
  if (!os::sync(fd_.get())) fail_from_errno("write", path_);
  if (!named_ && !os::give_name(fd_, temporary_)) fail_from_errno("create", path_);
  named_ = true;
  fd_ = Descriptor();  // Windows keeps most programs from opening a file that is open for writing
  if (!os::replace_file(temporary_, path_)) fail_from_errno("create", path_);
  named_ = false;
}

void restrict_to_owner(const std::filesystem::path& path) { os::restrict_to_owner(path); }

size_t read_some(int fd, const std::filesystem::path& name, std::span<char> out) {
  while (true) {
    const int64_t count = os::read_some(fd, std::as_writable_bytes(out));
    if (count >= 0) return count;
    if (errno != EINTR) fail_from_errno("read", name);
  }
}

void write_all(int fd, const std::filesystem::path& name, std::string_view bytes, std::optional<uint64_t> offset) {
  for (size_t done = 0; done < bytes.size();) {
    const std::string_view rest = bytes.substr(done);
    const int64_t count = offset ? os::write_at(fd, *offset + done, rest) : os::write_some(fd, rest);
    if (count < 0 && errno != EINTR) fail_from_errno("write", name);
    if (count > 0) done += count;
  }
}

std::string read_descriptor(int fd, const std::filesystem::path& name, size_t max_bytes) {
  std::string bytes;
  std::array<char, 65536> buffer;
  while (true) {
    const size_t count = read_some(fd, name, buffer);
    if (count == 0) return bytes;
    if (bytes.size() + count > max_bytes) {
      fail(ErrorKind::bad_file, "{} is larger than the limit of {} bytes", name.string(), max_bytes);
    }
    bytes.append(buffer.data(), count);
  }
}

std::string read_file(const std::filesystem::path& path, size_t max_bytes) {
  const Descriptor fd = os::open_file(path, os::Access::read);
  if (fd.get() < 0) fail_from_errno("open", path);
  if (std::error_code no_file; file_size(path, no_file) > max_bytes && !no_file)
    fail(ErrorKind::bad_file, "{} is larger than the limit of {} bytes", path.string(), max_bytes);
  return read_descriptor(fd.get(), path, max_bytes);
}

}  // namespace hunch

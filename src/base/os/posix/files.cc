#include "base/os/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/os/attributes.h"

namespace hunch::os {
namespace {

FileState state_from(const struct stat& status) {
  using enum FileState::Kind;
  const auto nanoseconds = [](timespec time) {  // unsigned, since a time may be set to anything
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  const mode_t mode = status.st_mode;
  return {.device = status.st_dev,
          .inode = status.st_ino,
          .size = static_cast<uint64_t>(status.st_size),
          .written = nanoseconds(status.st_mtim),
          .changed = nanoseconds(status.st_ctim),
          .is_deleted = status.st_nlink == 0,
          .kind = S_ISREG(mode)                      ? regular
                  : S_ISDIR(mode)                    ? folder
                  : S_ISFIFO(mode) || S_ISSOCK(mode) ? stream
                                                     : other};
}

mode_t mode_for(Readers readers) { return readers == Readers::owner ? 0600 : 0666; }

std::string descriptor_link(const Descriptor& fd) { return fmt::format("/proc/self/fd/{}", fd.get()); }

}  // namespace

Descriptor open_file(const std::filesystem::path& path, Access access, Readers readers) {
  constexpr std::array kFlags = {O_RDONLY,
                                 O_RDONLY | O_NONBLOCK,  // which means nothing to a regular file
                                 O_WRONLY | O_CREAT,
                                 O_WRONLY | O_CREAT | O_APPEND,
                                 O_WRONLY | O_CREAT | O_EXCL,
                                 O_RDWR | O_CREAT};
  return Descriptor(open(path.c_str(), kFlags.at(static_cast<size_t>(access)) | O_CLOEXEC, mode_for(readers)));
}

void close_file(int fd) { close(fd); }

Descriptor reopen_uncached([[maybe_unused]] const Descriptor& file) {
#ifdef O_DIRECT
  return Descriptor(open(descriptor_link(file).c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC));
#else
  return Descriptor();
#endif
}

Descriptor open_unnamed([[maybe_unused]] const std::filesystem::path& path, [[maybe_unused]] Readers readers) {
#ifdef O_TMPFILE
  Descriptor fd(open(path.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
  if (fd.get() >= 0 && access(descriptor_link(fd).c_str(), F_OK) == 0 &&
      (readers == Readers::all || fchmod(fd.get(), mode_for(readers)) == 0))
    return fd;
#endif
  return Descriptor();
}

bool give_name(const Descriptor& unnamed, const std::filesystem::path& path) {
  return linkat(AT_FDCWD, descriptor_link(unnamed).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

int64_t read_some(int fd, std::span<std::byte> out) { return read(fd, out.data(), out.size()); }

int64_t read_at(int fd, uint64_t offset, std::span<std::byte> out) {
  return pread(fd, out.data(), out.size(), static_cast<off_t>(offset));
}

int64_t write_some(int fd, std::string_view bytes) { return write(fd, bytes.data(), bytes.size()); }

int64_t write_at(int fd, uint64_t offset, std::string_view bytes) {
  return pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset));
}

bool has_input(int fd, int milliseconds) {
  pollfd input{.fd = fd, .events = POLLIN};
  return poll(&input, 1, milliseconds) > 0;
}

int64_t position_in(int fd) { return lseek(fd, 0, SEEK_CUR); }

bool resize(int fd, uint64_t size) { return ftruncate(fd, static_cast<off_t>(size)) == 0; }

bool sync(int fd) { return fsync(fd) == 0; }

std::optional<FileState> state_of(const std::filesystem::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? std::optional(state_from(status)) : std::nullopt;
}

std::optional<FileState> state_of(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 ? std::optional(state_from(status)) : std::nullopt;
}

std::optional<FileState> size_and_times_of(int fd) { return state_of(fd); }

std::filesystem::path read_link(const std::filesystem::path& link) {
  std::error_code no_link;
  return read_symlink(link, no_link);
}

bool replace_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  return ::rename(from.c_str(), to.c_str()) == 0;
}

bool delete_file(const std::filesystem::path& path) { return unlink(path.c_str()) == 0; }

bool lock(int fd, Lock kind) {
  while (flock(fd, kind == Lock::wait ? LOCK_EX : LOCK_EX | LOCK_NB) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

bool can_write_in(const std::filesystem::path& folder) { return access(folder.c_str(), W_OK) == 0; }

bool can_list_and_write_in(const std::filesystem::path& folder) {
  return access(folder.c_str(), R_OK | W_OK | X_OK) == 0;
}

void make_private_folder(const std::filesystem::path& folder) { mkdir(folder.c_str(), S_IRWXU); }

bool claim_folder(const std::filesystem::path& folder) {
  struct stat status {};
  if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid()) return false;
  return (status.st_mode & (S_IRWXG | S_IRWXO)) == 0 || chmod(folder.c_str(), S_IRWXU) == 0;
}

void restrict_to_owner(const std::filesystem::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))) return;
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) chmod(path.c_str(), status.st_mode & S_IRWXU);
}

std::filesystem::file_time_type time_written(const std::filesystem::path& path) {
  std::error_code ignored;
  return last_write_time(path, ignored);
}

void set_time_written(const std::filesystem::path& path, std::filesystem::file_time_type time) {
  std::error_code ignored;
  last_write_time(path, time, ignored);
}

std::string permissions_of(const std::filesystem::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? std::to_string(status.st_mode & ~S_IFMT) : "";
}

void set_permissions(const std::filesystem::path& path, const std::string& permissions) {
  if (!permissions.empty()) chmod(path.c_str(), std::stoi(permissions));
}

int allow_open_files(int wanted) {
  const auto needed = static_cast<rlim_t>(wanted);
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= needed) return wanted;
  const rlimit raised{std::min(needed, files.rlim_max), files.rlim_max};
  return static_cast<int>(setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : files.rlim_cur);
}

}  // namespace hunch::os

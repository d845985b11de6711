#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

#include "base/file.h"

// Files as POSIX has them: bytes are never translated, and an open file may be renamed, replaced or deleted. A failure
// gives false, -1, nothing or an invalid descriptor, and sets errno. base/file.h has the forms that throw.
namespace hunch::os {

inline constexpr int kStandardInput = 0;
inline constexpr int kStandardOutput = 1;
inline constexpr int kStandardError = 2;

// All but the first two create the file if need be.
enum class Access {
  read,      // from start to end, also a pipe
  read_at,   // from any thread; never waits for a pipe's writer
  write,     // keeps what is there
  append,    // each write goes to the end
  create,    // fails if the file exists
  lock_file  // only for `lock`
};

Descriptor open_file(const std::filesystem::path& path, Access access, Readers readers = Readers::all);
void close_file(int fd);
// The same file, for reads that bypass the page cache. Invalid where the file system has no such reads.
Descriptor reopen_uncached(const Descriptor& file);
// A file that vanishes, even if the process is killed, unless `give_name` makes it `path`. Invalid where the file
// system has no such files.
Descriptor open_unnamed(const std::filesystem::path& path, Readers readers);
bool give_name(const Descriptor& unnamed, const std::filesystem::path& path);

// These return how many bytes they moved, which may be fewer than asked.
int64_t read_some(int fd, std::span<std::byte> out);
int64_t read_at(int fd, uint64_t offset, std::span<std::byte> out);
int64_t write_some(int fd, std::string_view bytes);
int64_t write_at(int fd, uint64_t offset, std::string_view bytes);
// Whether `read_some` would return at once, or does within this time.
bool has_input(int fd, int milliseconds);
int64_t position_in(int fd);
bool resize(int fd, uint64_t size);
bool sync(int fd);

// Follows links.
std::optional<FileState> state_of(const std::filesystem::path& path);
std::optional<FileState> state_of(int fd);
// May leave out the device and the inode, which cost Windows more than a short read.
std::optional<FileState> size_and_times_of(int fd);
// As it is stored. Empty for anything but a symbolic link.
std::filesystem::path read_link(const std::filesystem::path& link);

bool replace_file(const std::filesystem::path& from, const std::filesystem::path& to);
// Of a link, the link itself.
bool delete_file(const std::filesystem::path& path);

// An exclusive lock, until the descriptor is closed or the process ends. Fails with EWOULDBLOCK if another has it.
enum class Lock {
  now,     // of a lock file, as Python's filelock takes it
  wait,    // the same, once it is free
  writer,  // as `now`, for a file with contents, which others can still read
};
bool lock(int fd, Lock kind);

bool can_write_in(const std::filesystem::path& folder);
bool can_list_and_write_in(const std::filesystem::path& folder);
// Makes a folder for its owner alone, unless the name is taken.
void make_private_folder(const std::filesystem::path& folder);
// Whether it is a folder of ours and no link, and is now closed to others.
bool claim_folder(const std::filesystem::path& folder);
// Takes away what others may do with a file or a folder, if it is ours to change.
void restrict_to_owner(const std::filesystem::path& path);

// Raises the limit on open files and sockets towards `wanted`, and returns how many of those it allows.
int allow_open_files(int wanted);

}  // namespace hunch::os

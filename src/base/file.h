#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace hunch {

// Throws an Error that reads "cannot <action> <path>: <reason from errno>".
[[noreturn]] void fail_from_errno(std::string_view action, const std::filesystem::path& path);

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();
  int get() const { return fd_; }

 private:
  int fd_;
};

enum class Readers { all, owner };

// What the file system says about a file. Times are in nanoseconds.
struct FileState {
  enum class Kind { regular, folder, stream, other };  // a stream is a pipe or a socket

  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t written = 0;  // mtime, which a program can put back
  int64_t changed = 0;  // ctime, which none can
  bool is_deleted = false;
  Kind kind = Kind::regular;

  // Follows links. Nothing if there is no such file.
  static std::optional<FileState> of(const std::filesystem::path& path);
};

// A regular file, open for reading at any offset from any thread. It is read and not mapped: weights are repacked
// anyway, a mapping would count twice in the peak memory, and a file cut short under a mapping kills the process.
class InputFile {
 public:
  static constexpr size_t kAlignment = 16384;  // of uncached reads: a multiple of disks' sectors and of memory's pages

  explicit InputFile(std::filesystem::path path);
  virtual ~InputFile() = default;

  const std::filesystem::path& path() const { return path_; }
  virtual uint64_t size() const { return opened_.size; }
  // Fills all of `out` with what the file held when it was opened, or throws.
  virtual void read(uint64_t offset, std::span<std::byte> out) const;
  // The same with whatever it holds, for a caller that has a checksum.
  void read_unchecked(uint64_t offset, std::span<std::byte> out) const;
  // As `read`, but past the system's page cache where the file system allows, which saves a copy and leaves that memory
  // to others. Returns the part of `room` that has the bytes. `room` starts on a page, and has `room_for(size)` bytes.
  virtual std::span<std::byte> read_uncached(uint64_t offset, size_t size, std::span<std::byte> room) const;
  static constexpr size_t room_for(size_t size) { return (size / kAlignment + 2) * kAlignment; }
  // Reads the aligned blocks around those bytes to the start of `room`, unchecked, and returns as much as the file has
  // of them. Empty if that cannot be done.
  std::span<std::byte> read_blocks_around(uint64_t offset, size_t size, std::span<std::byte> room) const;
  // Whether it has been written, or its path leads to another file. One that was only deleted still reads as it did.
  virtual bool has_changed() const;

 protected:
  // For a subclass that overrides `size`, `read` and `has_changed`, and reads by other means. `path` is for messages.
  struct Unopened {};
  InputFile(std::filesystem::path path, Unopened) : path_(std::move(path)) {}

  const std::filesystem::path& absolute_path() const { return absolute_path_; }
  [[noreturn]] void fail_as_changed() const;

 private:
  bool was_written() const;

  std::filesystem::path path_;
  std::filesystem::path absolute_path_;
  Descriptor fd_;
  FileState opened_;
  mutable std::once_flag reopened_;
  mutable Descriptor uncached_fd_;
};

// Writes under a temporary name beside `path`. `commit` syncs and renames; without it the temporary file is removed.
// Where the file system allows, the file has no name until `commit`, so even a killed process leaves nothing behind.
class OutputFile {
 public:
  using Readers = hunch::Readers;

  explicit OutputFile(std::filesystem::path path, Readers readers = Readers::all);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  uint64_t size() const { return size_; }
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  Descriptor fd_;
  bool named_ = false;
  uint64_t size_ = 0;
};

// For a file or a folder that holds users' text: takes away what others may do with it, if it is ours to change.
void restrict_to_owner(const std::filesystem::path& path);

// Both throw with `name` if they fail. The first gives 0 only at the end. The second writes at `offset`, if there is
// one.
size_t read_some(int fd, const std::filesystem::path& name, std::span<char> out);
void write_all(int fd, const std::filesystem::path& name, std::string_view bytes, std::optional<uint64_t> offset = {});

// Reads a file or a pipe to its end. Throws if it holds more than `max_bytes`.
std::string read_file(const std::filesystem::path& path, size_t max_bytes);
std::string read_descriptor(int fd, const std::filesystem::path& name, size_t max_bytes);

}  // namespace hunch

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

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

// A regular file, open for reading at any offset from any thread. It is read and not mapped: weights are repacked
// anyway, a mapping would count twice in the peak memory, and a file cut short under a mapping kills the process.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }
  // Fills all of `out`, or throws.
  void read(uint64_t offset, std::span<std::byte> out) const;

 private:
  std::filesystem::path path_;
  Descriptor fd_;
  uint64_t size_ = 0;
};

// Writes under a temporary name beside `path`. `commit` syncs and renames; without it the temporary file is removed.
// Where the file system allows, the file has no name until `commit`, so even a killed process leaves nothing behind.
class OutputFile {
 public:
  enum class Readers { all, owner };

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

// Reads a file or a pipe to its end. Throws if it holds more than `max_bytes`.
std::string read_file(const std::filesystem::path& path, size_t max_bytes);
std::string read_descriptor(int fd, const std::filesystem::path& name, size_t max_bytes);

}  // namespace hunch

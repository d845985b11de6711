#pragma once

#include <chrono>
#include <filesystem>
#include <new>
#include <optional>
#include <string>
#include <string_view>

#include "base/block_checksums.h"
#include "base/error.h"
#include "base/file.h"
#include "base/os/conventions.h"
#include "hunch/types.h"

// File operations that both caches need.
namespace hunch::hub {

// Both follow links, and give false on any error.
bool is_file(const std::filesystem::path& path);
bool is_folder(const std::filesystem::path& path);

// Nothing for anything but a regular file, or a link to one.
std::optional<uint64_t> size_of_file(const std::filesystem::path& path);

// Where a link points, after one step. Empty for anything else.
std::filesystem::path link_target(const std::filesystem::path& link);

void make_folders(const std::filesystem::path& path);
// Throws if it is still there afterwards.
void remove_file(const std::filesystem::path& path);

// Nothing if the table is missing or damaged.
std::optional<BlockChecksums> load_checksums(const std::filesystem::path& table);

// Throws unless the disk that holds, or will hold, `folder` has so many bytes free.
void expect_disk_room(std::filesystem::path folder, uint64_t bytes, std::string_view what);

// Replaces `path` in one step, making its folder if need be.
void write_text(const std::filesystem::path& path, std::string_view text);

// Reads a regular file without its byte order mark.
std::string read_text(const std::filesystem::path& path, size_t max_bytes);

// Throws if `start`, the first bytes of `path`, is the note that git leaves where git-lfs is not installed.
void reject_lfs_pointer(std::string_view start, const std::filesystem::path& path);

// Whether an untrusted relative name stays within the folder that it is joined to, and can be a file there.
bool is_contained_name(std::string_view name, os::Naming naming = os::kNaming);

// Turns the standard library's exceptions into the one that the API promises.
template <class Work>
auto with_own_errors(std::string_view model, Work work) {
  try {
    return work();
  } catch (const std::filesystem::filesystem_error& error) {
    fail(ErrorKind::io, "cannot use {}: {}", error.path1().string(), error.code().message());
  } catch (const std::bad_alloc&) {
    fail(ErrorKind::io, "out of memory while preparing {}", model);
  }
}

// Excludes other threads and processes until it is destroyed. The system releases the lock of a process that dies.
class FileLock {
 public:
  // Blocks, after telling `reporter` that it waits for `job`, which reads like "download model.safetensors".
  FileLock(const std::filesystem::path& path, std::string_view job, const Reporter& reporter);

 private:
  Descriptor fd_;
};

// Sleeps, unless the work is cancelled meanwhile.
void pause(std::chrono::milliseconds time, const Reporter& reporter);

}  // namespace hunch::hub

#pragma once

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

namespace hunch {

// A private folder of checksummed files that may be lost at any time. A thread of its own writes them, and deletes the
// least recently used to keep within a size. Several engines and processes may share it. For one calling thread.
class CacheFolder {
 public:
  using Path = std::filesystem::path;

  // Throws if `root` cannot be such a folder. `log` is called, on the writing thread, when saving begins to fail.
  CacheFolder(Path root, uint64_t max_bytes, std::function<void(std::string_view)> log);
  // Finishes the writes that were asked for.
  ~CacheFolder();

  uint64_t max_bytes() const { return max_bytes_; }
  // A tenant's own subfolder. Nothing if it cannot be made, or is not private.
  std::optional<Path> folder_of(std::string_view tenant) const;

  // Nothing for a file that is missing. One that is damaged or of another version is deleted too.
  std::optional<std::string> read(const Path& file) const;
  // Whether it exists, or soon will.
  bool has(const Path& file) const;
  // Both count as a use. Of files that are used together, those of a higher `rank` are deleted first.
  void write(Path file, std::string contents, int rank);
  void touch(Path file, int rank);

  bool is_busy() const;  // so much waits to be written that no more should be added
  void wait();           // until all is written

 private:
  struct Task {
    Path file;
    std::optional<std::string> contents;
    std::filesystem::file_time_type used;
  };
  struct Stored {
    std::filesystem::file_time_type used;
    Path file;
    uint64_t bytes;
  };

  void add(Path file, std::optional<std::string> contents, int rank);
  void work();
  void run_task(const Task& task);
  std::vector<Stored> list() const;
  void make_room(uint64_t bytes);

  const Path root_;
  const uint64_t max_bytes_;
  const std::function<void(std::string_view)> log_;

  // Only the writing thread uses these.
  uint64_t total_bytes_ = 0;
  std::optional<std::chrono::steady_clock::time_point> counted_at_;
  bool is_failing_ = false;

  mutable std::mutex mutex_;  // guards the four below
  std::deque<Task> tasks_;    // the first stays until it is done
  std::multiset<Path> queued_files_;
  size_t waiting_bytes_ = 0;
  bool stops_ = false;

  std::condition_variable changed_;
  std::thread writer_;
};

}  // namespace hunch

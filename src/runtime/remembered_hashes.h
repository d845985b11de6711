#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "base/record_file.h"
#include "base/stopwatch.h"
#include "gguf/reader.h"
#include "hunch/model.h"

namespace hunch {

// Which files a model was opened from, and in what state.
struct FileVersion {
  // Call it straight after opening. Nothing if a file has changed or gone since.
  static std::optional<FileVersion> of(const gguf::Reader& file);

  uint64_t place;   // a hash of the paths
  uint64_t state;   // of each FileState, which any write changes
  int64_t settled;  // from when on a write is sure to change `state`, in nanoseconds since 1970
};

// Hashes of a model's weights, kept in a folder for as long as its files do not change. With a folder that is empty,
// or cannot be read or written, they are only computed again. Thread-safe.
class RememberedHashes {
 public:
  RememberedHashes(const Model& model, const std::filesystem::path& folder);
  ~RememberedHashes() { save(); }

  // `name` must say all that the hash depends on beside the files' bytes. A hash is so many hexadecimal digits, a
  // multiple of 4.
  std::string get(const std::string& name, size_t digits, const std::function<std::string()>& compute);
  void save();

 private:
  Records stored() const;
  void save_locked();

  std::filesystem::path file_;  // empty if nothing is kept
  std::vector<int32_t> version_;
  int64_t settled_ = 0;

  std::mutex mutex_;  // guards all below
  Records known_;
  Records unsaved_;
  Stopwatch since_save_;
};

}  // namespace hunch

#pragma once

#include <atomic>
#include <exception>
#include <filesystem>
#include <functional>
#include <list>
#include <mutex>

#include "base/block_checksums.h"
#include "base/file.h"

namespace hunch {

// A file that can be made or fetched again. Every read is verified, and one that meets damage has the file restored and
// goes on. So its readers see the bytes that the checksums describe, or an error.
class VerifiedFile final : public InputFile {
 public:
  // Puts a whole file at the path and returns its checksums, or throws. It runs on the thread that met the damage,
  // while others wait.
  using Restore = std::function<BlockChecksums()>;

  VerifiedFile(std::filesystem::path path, BlockChecksums checksums, Restore restore);

  uint64_t size() const override { return checksums_.file_size(); }
  void read(uint64_t offset, std::span<std::byte> out) const override;
  std::span<std::byte> read_uncached(uint64_t offset, size_t size, std::span<std::byte> room) const override;
  bool has_changed() const override { return has_failed_ || current_.load()->InputFile::has_changed(); }

 private:
  void restore(const InputFile* damaged, bool is_second_time) const;

  BlockChecksums checksums_;
  Restore restore_;
  mutable std::atomic<const InputFile*> current_ = this;
  mutable std::atomic<bool> has_failed_ = false;

  mutable std::mutex mutex_;
  mutable std::list<InputFile> restored_;  // all stay open, since other threads may be reading them
  mutable std::exception_ptr failure_;     // so that not every thread tries in turn
};

}  // namespace hunch

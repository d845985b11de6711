#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace hunch {

// A checksum for each small block of a file, so that any part can be verified as it is read, with no second pass.
// They find damage, not forgery. Immutable.
class BlockChecksums {
 public:
  // A read takes in the whole blocks at its two ends, which favours small ones. At 4 bytes for each, the table is
  // 0.05% of the file.
  static constexpr size_t kBlockBytes = 8192;

  // Reads the whole file, and shows `on_chunk` its bytes in order.
  explicit BlockChecksums(const InputFile& file, const std::function<void(std::string_view)>& on_chunk = {});
  // Throws if the table is missing or damaged.
  static BlockChecksums load(const std::filesystem::path& table);
  void save(const std::filesystem::path& table) const;

  uint64_t file_size() const { return file_size_; }
  // Equal for equal files.
  uint64_t digest() const;
  // Fills `out` from `file`. False if that fails, or if the bytes are not those that the checksums were taken of.
  bool read(const InputFile& file, uint64_t offset, std::span<std::byte> out) const;

  // Whether these are the file's bytes. `offset` is a block's start, and they end with a block or with the file.
  bool matches(uint64_t offset, std::span<const std::byte> bytes) const;

  bool operator==(const BlockChecksums&) const = default;

 private:
  BlockChecksums() = default;
  bool read_blocks(const InputFile& file, uint64_t offset, std::span<std::byte> out) const;

  uint64_t file_size_ = 0;
  std::vector<int32_t> sums_;
};

}  // namespace hunch

#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "base/arithmetic.h"
#include "base/block_checksums.h"
#include "distributed/ring/pieces.h"

namespace hunch {

// Where a stage keeps the pieces of models: each is a file in `v1/`, named by the SHA-256 of its bytes. So a name can
// stand only for those bytes, whoever sent them. Files appear whole, and several processes may share the folder: a
// piece that one of them removes, another only has to fetch again.
class PieceFolder {
 public:
  // A piece counts in whole blocks of this size, as on most disks.
  static constexpr uint64_t kBlockBytes = 4096;
  static constexpr uint64_t disk_bytes(uint64_t size) { return round_up(size, kBlockBytes); }

  // Makes the folder, and removes nothing. Throws if it cannot be written.
  PieceFolder(const std::filesystem::path& folder, uint64_t max_bytes);

  uint64_t used() const { return bytes_of(list()); }
  // The most that its pieces may take: the limit, or less if the disk is nearly full.
  uint64_t room() const { return room_with(list()); }
  // Removes the least recently used pieces, but not the `spared` digests, until `bytes` more fit. Throws if they don't.
  void make_room(uint64_t bytes, const std::set<std::string>& spared) const;
  // How much to store before making room again, since other processes fill the folder and the disk too.
  uint64_t bytes_between_checks() const;

  // Throws unless the bytes are the piece's.
  void store(const ring::Piece& piece, std::string_view bytes) const;
  // Reads a kept piece, and gives checksums for `read` if it has the right digest.
  std::optional<BlockChecksums> verify(const ring::Piece& piece) const;
  // Marks a piece as used now. False if it is not there.
  bool touch(const ring::Piece& piece) const;
  // False if the piece has gone or been damaged.
  bool read(const ring::Piece& piece, const BlockChecksums& checksums, uint64_t offset, std::span<std::byte> out) const;

 private:
  struct Entry {
    std::string name;
    uint64_t bytes;  // on disk
    int64_t used_at;
  };
  static uint64_t bytes_of(const std::vector<Entry>& entries);
  std::error_code create() const;
  std::vector<Entry> list() const;
  uint64_t room_with(const std::vector<Entry>& entries) const;

  std::filesystem::path folder_;
  uint64_t max_bytes_;
};

}  // namespace hunch

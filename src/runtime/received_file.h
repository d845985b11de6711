#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "distributed/ring/receiver.h"
#include "runtime/piece_folder.h"

namespace hunch {

// A coordinator's model (distributed/ring/pieces.h) as a file on a stage. Reads come from verified pieces in the
// folder, and one that meets a missing or damaged piece fetches it. Thread-safe.
class ReceivedFile final : public InputFile {
 public:
  // `folder` must outlive it.
  ReceivedFile(const PieceFolder& folder, uint32_t pieces);

  uint64_t size() const override;
  void read(uint64_t offset, std::span<std::byte> out) const override { read(offset, out, /*fetches=*/true); }
  bool has_changed() const override { return false; }
  // The same file, but with zeros for the pieces that have not been asked for. This one must outlive it.
  std::shared_ptr<const InputFile> with_blanks() const;

  // Null while there is no coordinator. It must last until the next call.
  void set_supply(const ring::Supply* supply);
  // Whether the present coordinator's model has so many pieces, and all those that were asked for so far.
  bool is_still_supplied(uint32_t pieces) const;
  // Verifies or fetches many pieces at once, which is much quicker than leaving them to `read`. They have about `bytes`
  // in all, and the log calls them `name`; without one, it says nothing.
  void obtain(std::vector<uint32_t> indices, uint64_t bytes, const std::string& name) const;
  // Marks pieces as used now, if the folder still has them.
  void touch(const std::set<uint32_t>& indices) const;

 private:
  struct Known {
    ring::Piece piece;
    std::shared_ptr<const BlockChecksums> checksums;  // null until the kept copy has been verified
  };

  void read(uint64_t offset, std::span<std::byte> out, bool fetches) const;
  void read_piece(uint32_t index, uint32_t offset, std::span<std::byte> out, bool fetches) const;
  // These are called under the lock.
  const ring::Supply& supply() const;
  void obtain_locked(std::span<const uint32_t> indices, uint64_t bytes, const std::string& name) const;
  bool is_kept(Known& known) const;
  void receive(std::span<const ring::Piece> pieces, std::set<std::string> spared, const std::string& name) const;

  const PieceFolder& folder_;
  const uint32_t pieces_;
  mutable std::mutex mutex_;  // guards all below
  const ring::Supply* supply_ = nullptr;
  mutable std::map<uint32_t, Known> known_;  // a piece's digest never changes once it is here
};

}  // namespace hunch

#include "runtime/received_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/size_text.h"
#include "base/stopwatch.h"
#include "distributed/ring/wire_limits.h"

namespace hunch {

ReceivedFile::ReceivedFile(const PieceFolder& folder, uint32_t pieces)
    : InputFile("the coordinator's model", Unopened()), folder_(folder), pieces_(pieces) {}

uint64_t ReceivedFile::size() const { return uint64_t{pieces_} * ring::kPieceBytes; }

std::shared_ptr<const InputFile> ReceivedFile::with_blanks() const {
  struct Blanks final : InputFile {
    explicit Blanks(const ReceivedFile& file) : InputFile(file.path(), Unopened()), whole(file) {}
    uint64_t size() const override { return whole.size(); }
    void read(uint64_t offset, std::span<std::byte> out) const override { whole.read(offset, out, /*fetches=*/false); }
    bool has_changed() const override { return false; }

    const ReceivedFile& whole;
  };
  return std::make_shared<const Blanks>(*this);
}

void ReceivedFile::set_supply(const ring::Supply* supply) {
  const std::lock_guard lock(mutex_);
  supply_ = supply;
}

const ring::Supply& ReceivedFile::supply() const {
  if (supply_ == nullptr) fail(ErrorKind::network, "the coordinator has left");
  return *supply_;
}

void ReceivedFile::read(uint64_t offset, std::span<std::byte> out, bool fetches) const {
  if (offset > size() || out.size() > size() - offset) fail(ErrorKind::bad_file, "{} is truncated", path().string());
  while (!out.empty()) {
    const size_t count = std::min<uint64_t>(out.size(), ring::kPieceBytes - offset % ring::kPieceBytes);
    read_piece(offset / ring::kPieceBytes, offset % ring::kPieceBytes, out.first(count), fetches);
    offset += count;
    out = out.subspan(count);
  }
}

void ReceivedFile::read_piece(uint32_t index, uint32_t offset, std::span<std::byte> out, bool fetches) const {
  constexpr int kTries = 4;  // a stage that shares the folder may remove a piece as soon as it has come
  std::shared_ptr<const BlockChecksums> failed;
  for (int tries = 0; tries < kTries; ++tries) {
    std::unique_lock lock(mutex_);
    const auto found = known_.find(index);
    if (found == known_.end() && !fetches) {
      std::ranges::fill(out, std::byte{0});
      return;
    }
    if (found != known_.end() && found->second.checksums == failed) found->second.checksums = nullptr;
    if (found == known_.end() || !found->second.checksums) obtain_locked({&index, 1}, 0, "");
    const Known known = known_.at(index);
    lock.unlock();
    if (!known.checksums) continue;

    const size_t stored = std::min<size_t>(out.size(), known.piece.size - std::min(known.piece.size, offset));
    std::ranges::fill(out.subspan(stored), std::byte{0});  // the padding
    if (stored == 0 || folder_.read(known.piece, *known.checksums, offset, out.first(stored))) return;
    failed = known.checksums;
  }
  fail(ErrorKind::io, "it cannot read back the layers that it writes to its disk");
}

bool ReceivedFile::is_still_supplied(uint32_t pieces) const {
  if (pieces != pieces_) return false;
  const std::lock_guard lock(mutex_);
  std::vector<uint32_t> indices;
  uint64_t done = 0, total = 0;
  for (const auto& [index, known] : known_) {
    indices.push_back(index);
    total += known.piece.size;
  }
  // Each digest may cost the coordinator a read, so another model is given up on early.
  bool is_same = true;
  for (std::span<const uint32_t> rest = indices; is_same && !rest.empty();) {
    const size_t count = std::min(rest.size(), 8 + indices.size() - rest.size());
    supply().fetcher.list(rest.first(count), supply().timeout_ms, [&](const ring::Piece& piece) {
      const ring::Piece& own = known_.at(piece.index).piece;
      is_same &= piece == own;
      supply().progress(ring::wire::Report::Progress::CHECKING, done += own.size, total);
    });
    rest = rest.subspan(count);
  }
  return is_same;
}

void ReceivedFile::obtain(std::vector<uint32_t> indices, uint64_t bytes, const std::string& name) const {
  std::ranges::sort(indices);
  indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
  const std::lock_guard lock(mutex_);
  obtain_locked(indices, bytes, name);
}

void ReceivedFile::touch(const std::set<uint32_t>& indices) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [index, known] : known_) {
    if (indices.contains(index)) folder_.touch(known.piece);
  }
}

bool ReceivedFile::is_kept(Known& known) const {
  if (!folder_.touch(known.piece)) {
    known.checksums = nullptr;
  } else if (!known.checksums) {
    if (std::optional<BlockChecksums> checksums = folder_.verify(known.piece))
      known.checksums = std::make_shared<const BlockChecksums>(std::move(*checksums));
  }
  return known.checksums != nullptr;
}

void ReceivedFile::obtain_locked(std::span<const uint32_t> indices, uint64_t bytes, const std::string& name) const {
  std::set<std::string> kept, wanted;
  std::vector<ring::Piece> missing;
  uint64_t checked = 0, missing_bytes = 0;
  const auto check = [&](Known& known) {
    if (is_kept(known)) {
      kept.insert(known.piece.digest);
    } else if (wanted.insert(known.piece.digest).second) {  // tensors may be equal
      missing.push_back(known.piece);
      missing_bytes += known.piece.size;
    }
    supply().progress(ring::wire::Report::Progress::CHECKING, std::min(checked += known.piece.size, bytes), bytes);
  };
  std::vector<uint32_t> unknown;
  for (const uint32_t index : indices) {
    if (const auto found = known_.find(index); found != known_.end()) {
      check(found->second);
    } else {
      unknown.push_back(index);
    }
  }
  supply().fetcher.list(unknown, supply().timeout_ms,
                        [&](const ring::Piece& piece) { check(known_[piece.index] = {piece}); });
  if (missing.empty()) return;

  receive(missing, std::move(kept), name);
  for (const uint32_t index : indices) {
    if (Known& known = known_.at(index); !known.checksums) is_kept(known);
    supply().progress(ring::wire::Report::Progress::RECEIVING, missing_bytes, missing_bytes);
  }
}

void ReceivedFile::receive(std::span<const ring::Piece> pieces, std::set<std::string> spared,
                           const std::string& name) const {
  constexpr double kMsBetweenLines = 5000;
  uint64_t done = 0, total = 0, to_store = 0;
  for (const ring::Piece& piece : pieces) {
    total += piece.size;
    to_store += PieceFolder::disk_bytes(piece.size);
  }
  uint64_t reserved = to_store;  // when room was last made
  folder_.make_room(reserved, spared);
  const auto log = [&](const std::string& line) {
    if (!name.empty()) supply().log(line);
  };
  log(fmt::format("Receiving {} for {}", size_text(total), name));
  const Stopwatch since_start;
  Stopwatch since_line;
  std::string bytes;
  supply().fetcher.fetch(pieces, supply().timeout_ms, [&](const ring::Piece& piece, std::string_view part) {
    bytes += part;
    done += part.size();
    if (bytes.size() == piece.size) {
      folder_.store(piece, bytes);
      bytes.clear();
      is_kept(known_.at(piece.index));  // while the system still has it in memory
      spared.insert(piece.digest);
      to_store -= PieceFolder::disk_bytes(piece.size);
      if (to_store == 0 || reserved - to_store >= folder_.bytes_between_checks()) {
        reserved = to_store;
        folder_.make_room(reserved, spared);
      }
    }
    supply().progress(ring::wire::Report::Progress::RECEIVING, done, total);
    if (since_line.milliseconds() < kMsBetweenLines) return;
    since_line = {};
    log(fmt::format("Received {}% ({} of {})", 100 * done / total, size_text(done), size_text(total)));
  });
  log(fmt::format("Received {} in {:.1f} s", size_text(total), since_start.milliseconds() / 1000));
}

}  // namespace hunch

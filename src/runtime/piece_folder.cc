#include "runtime/piece_folder.h"

#include <algorithm>

#include "base/error.h"
#include "base/size_text.h"
#include "hub/digest.h"

namespace hunch {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kFreeDiskBytes = 1 << 30;  // that are left to the rest of the machine

}  // namespace

PieceFolder::PieceFolder(const fs::path& folder, uint64_t max_bytes) : folder_(folder / "v1"), max_bytes_(max_bytes) {
  if (const std::error_code error = create())
    fail(ErrorKind::io, "cannot create {}: {}; set `layers_folder`", folder_.string(), error.message());
  const OutputFile trial(folder_ / "piece");
}

std::error_code PieceFolder::create() const {
  std::error_code error;
  create_directories(folder_, error);
  if (!error) restrict_to_owner(folder_);
  return error;
}

// With the temporary files that a killed process leaves on some file systems. Any other file is not ours to remove.
std::vector<PieceFolder::Entry> PieceFolder::list() const {
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(folder_, error); !error && file != fs::directory_iterator(); file.increment(error)) {
    std::string name = file->path().filename().string();
    if (!(name.size() == hub::kSha256Digits && hub::is_digest(name)) && !name.starts_with(".hunch-")) continue;
    if (const std::optional<FileState> state = FileState::of(file->path()))
      entries.push_back({std::move(name), disk_bytes(state->size), state->written});
  }
  return entries;
}

uint64_t PieceFolder::bytes_of(const std::vector<Entry>& entries) {
  uint64_t bytes = 0;
  for (const Entry& entry : entries) bytes += entry.bytes;
  return bytes;
}

uint64_t PieceFolder::room_with(const std::vector<Entry>& entries) const {
  std::error_code unknown;
  const uint64_t room = space(folder_, unknown).available + bytes_of(entries);
  if (unknown) return max_bytes_;
  return std::min(max_bytes_, room - std::min(room, kFreeDiskBytes));
}

void PieceFolder::make_room(uint64_t bytes, const std::set<std::string>& spared) const {
  std::error_code ignored = create();  // a user may have deleted it
  std::vector<Entry> entries = list();
  const uint64_t room = room_with(entries);
  uint64_t needed = bytes, total = bytes + bytes_of(entries);
  for (const Entry& entry : entries) needed += spared.contains(entry.name) ? entry.bytes : 0;
  if (needed > room) {
    fail(ErrorKind::io, "it needs {} on disk for its layers, and has room for {}; {}", size_text(needed),
         size_text(room), room == max_bytes_ ? "raise its `layers_folder_bytes`" : "its disk is nearly full");
  }
  std::ranges::sort(entries, {}, &Entry::used_at);
  for (const Entry& entry : entries) {
    if (total <= room) return;
    if (spared.contains(entry.name)) continue;
    remove(folder_ / entry.name, ignored);
    total -= entry.bytes;
  }
}

uint64_t PieceFolder::bytes_between_checks() const { return std::min(max_bytes_ / 16, kFreeDiskBytes / 4); }

void PieceFolder::store(const ring::Piece& piece, std::string_view bytes) const {
  constexpr int kTries = 3;  // a user may be deleting the folder
  if (hub::Digest(hub::Digest::Algorithm::sha256).add(bytes).finish() != piece.digest)
    fail(ErrorKind::invalid_argument, "it was sent a piece of the model that does not match its SHA-256");
  for (int tries = 1;; ++tries) {
    try {
      OutputFile file(folder_ / piece.digest, OutputFile::Readers::owner);
      file.write(bytes);
      return file.commit();
    } catch (const Error&) {
      if (tries == kTries || create()) throw;
    }
  }
}

std::optional<BlockChecksums> PieceFolder::verify(const ring::Piece& piece) const {
  // Another process's `touch` looks like a write to InputFile, and the digest is the better judge.
  struct Unchecked final : InputFile {
    using InputFile::InputFile;
    void read(uint64_t offset, std::span<std::byte> out) const override { read_unchecked(offset, out); }
  };
  try {
    const Unchecked file(folder_ / piece.digest);
    if (file.size() != piece.size) return std::nullopt;
    hub::Digest digest(hub::Digest::Algorithm::sha256);
    BlockChecksums checksums(file, [&](std::string_view chunk) { digest.add(chunk); });
    if (digest.finish() == piece.digest) return checksums;
  } catch (const Error&) {  // missing or unreadable
  }
  return std::nullopt;
}

bool PieceFolder::touch(const ring::Piece& piece) const {
  std::error_code error;
  last_write_time(folder_ / piece.digest, fs::file_time_type::clock::now(), error);
  return !error;
}

bool PieceFolder::read(const ring::Piece& piece, const BlockChecksums& checksums, uint64_t offset,
                       std::span<std::byte> out) const {
  try {
    return checksums.read(InputFile(folder_ / piece.digest), offset, out);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace hunch

#include "base/block_checksums.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "base/checksum.h"
#include "base/error.h"
#include "base/record_file.h"

namespace hunch {
namespace {

constexpr RecordFormat kChecksumTable{"checksums", 1, OutputFile::Readers::all};
// Bytes are hashed straight after they are read, while they are still in the L2 cache.
constexpr size_t kHashedAtOnce = 256 << 10;

int32_t first_block_checksum(std::span<const std::byte> bytes) {
  return static_cast<int32_t>(checksum(bytes.first(std::min(bytes.size(), BlockChecksums::kBlockBytes))));
}

}  // namespace

BlockChecksums::BlockChecksums(const InputFile& file, const std::function<void(std::string_view)>& on_chunk)
    : file_size_(file.size()) {
  std::string chunk;
  for (uint64_t done = 0; done < file_size_; done += chunk.size()) {
    chunk.resize(std::min<uint64_t>(kHashedAtOnce, file_size_ - done));
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(chunk));
    file.read(done, bytes);
    for (size_t at = 0; at < bytes.size(); at += kBlockBytes) sums_.push_back(first_block_checksum(bytes.subspan(at)));
    if (on_chunk) on_chunk(chunk);
  }
}

BlockChecksums BlockChecksums::load(const std::filesystem::path& table) {
  Records records = kChecksumTable.read(table);
  BlockChecksums loaded;
  loaded.sums_ = std::move(records["blocks"]);
  const std::vector<int32_t>& tail = records["bytes in the last block"];
  if (loaded.sums_.empty() || tail.size() != 1 || tail[0] <= 0 || tail[0] > kBlockBytes)
    fail(ErrorKind::bad_file, "{} is damaged: it gives no size", table.string());
  loaded.file_size_ = (loaded.sums_.size() - 1) * kBlockBytes + tail[0];
  return loaded;
}

void BlockChecksums::save(const std::filesystem::path& table) const {
  const auto tail = static_cast<int32_t>((file_size_ - 1) % kBlockBytes + 1);
  kChecksumTable.write(table, {{"blocks", sums_}, {"bytes in the last block", {tail}}});
}

uint64_t BlockChecksums::digest() const { return checksum(std::as_bytes(std::span(sums_))) + file_size_; }

bool BlockChecksums::read(const InputFile& file, uint64_t offset, std::span<std::byte> out) const {
  if (offset > file_size_ || out.size() > file_size_ - offset) return false;
  while (!out.empty()) {
    const size_t skipped = offset % kBlockBytes;
    size_t count = std::min(out.size() / kBlockBytes * kBlockBytes, kHashedAtOnce);
    if (skipped == 0 && count > 0) {
      if (!read_blocks(file, offset, out.first(count))) return false;
    } else {
      std::array<std::byte, kBlockBytes> block;
      const uint64_t start = offset - skipped;
      if (!read_blocks(file, start, std::span(block).first(std::min<uint64_t>(kBlockBytes, file_size_ - start))))
        return false;
      count = std::min(out.size(), kBlockBytes - skipped);
      std::memcpy(out.data(), &block[skipped], count);
    }
    offset += count;
    out = out.subspan(count);
  }
  return true;
}

bool BlockChecksums::read_blocks(const InputFile& file, uint64_t offset, std::span<std::byte> out) const {
  try {
    file.read_unchecked(offset, out);
  } catch (const Error&) {  // cut short, or a bad sector
    return false;
  }
  return matches(offset, out);
}

bool BlockChecksums::matches(uint64_t offset, std::span<const std::byte> bytes) const {
  if (offset > file_size_ || bytes.size() > file_size_ - offset) return false;
  for (size_t at = 0; at < bytes.size(); at += kBlockBytes) {
    if (first_block_checksum(bytes.subspan(at)) != sums_[(offset + at) / kBlockBytes]) return false;
  }
  return true;
}

}  // namespace hunch

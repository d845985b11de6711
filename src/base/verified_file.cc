#include "base/verified_file.h"

#include <utility>

#include "base/error.h"

namespace hunch {

VerifiedFile::VerifiedFile(std::filesystem::path path, BlockChecksums checksums, Restore restore)
    : InputFile(std::move(path)), checksums_(std::move(checksums)), restore_(std::move(restore)) {}

void VerifiedFile::read(uint64_t offset, std::span<std::byte> out) const {
  if (offset > size() || out.size() > size() - offset)
    fail(ErrorKind::bad_file, "{} is truncated: it ends before byte {}", path().string(), size() + 1);
  for (bool is_second_time = false;; is_second_time = true) {
    const InputFile* file = current_;
    if (checksums_.read(*file, offset, out)) return;
    restore(file, is_second_time);
  }
}

std::span<std::byte> VerifiedFile::read_uncached(uint64_t offset, size_t size, std::span<std::byte> room) const {
  static_assert(kAlignment % BlockChecksums::kBlockBytes == 0);
  const size_t skipped = offset % kAlignment;
  const std::span<std::byte> blocks = current_.load()->read_blocks_around(offset, size, room);
  if (!blocks.empty() && checksums_.matches(offset - skipped, blocks)) return blocks.subspan(skipped, size);
  read(offset, room.first(size));
  return room.first(size);
}

void VerifiedFile::restore(const InputFile* damaged, bool is_second_time) const {
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  if (current_ != damaged) return;  // another thread was first
  try {
    if (is_second_time)
      fail(ErrorKind::io, "{} is damaged again after it was restored; check the disk and the memory", path().string());
    if (restore_() != checksums_) fail_as_changed();
    current_ = &restored_.emplace_back(absolute_path());
  } catch (const std::exception&) {
    failure_ = std::current_exception();
    has_failed_ = true;
    throw;
  }
}

}  // namespace hunch

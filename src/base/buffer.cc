#include "base/buffer.h"

#include <cstdint>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/os/memory.h"
#include "base/system.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

namespace hunch {

Buffer::Buffer(size_t bytes, Use use) : size_(bytes) {
  constexpr size_t kHugePage = 2 << 20;
  constexpr size_t kGuard = 64;  // lets AddressSanitizer see an overrun
  const size_t alignment = use == Use::dense && bytes >= kHugePage ? kHugePage : 1;
  mapping_size_ = bytes + alignment + kGuard;
  mapping_ = os::map_pages(mapping_size_);
  if (mapping_ == nullptr) fail(ErrorKind::io, "out of memory: cannot allocate {} MiB", ceil_div(bytes, 1 << 20));
  const auto address = reinterpret_cast<uintptr_t>(mapping_);
  data_ = static_cast<std::byte*>(mapping_) + (round_up(address, alignment) - address);
  if (alignment == kHugePage) os::ask_for_huge_pages(data_, bytes);
  ASAN_POISON_MEMORY_REGION(data() + size_, kGuard);
}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  std::swap(mapping_, other.mapping_);
  std::swap(mapping_size_, other.mapping_size_);
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Buffer::~Buffer() {
  if (mapping_ == nullptr) return;
  ASAN_UNPOISON_MEMORY_REGION(mapping_, mapping_size_);
  os::unmap_pages(mapping_, mapping_size_);
}

void Buffer::discard_from(size_t offset) {
  if (offset < size_) os::discard_pages(data() + offset, size_ - offset);
}

void Buffer::reserve(size_t bytes) {
  if (bytes <= size_) return;
  *this = Buffer();  // first, so that both are never held at once
  *this = Buffer(bytes);
}

}  // namespace hunch

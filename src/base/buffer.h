#pragma once

#include <cstddef>
#include <utility>

namespace hunch {

// Page-aligned anonymous memory, which counts as used only once it is written.
class Buffer {
 public:
  // A large dense buffer asks for huge pages. A sparse one does not, so that it fills a small page at a time.
  enum class Use { dense, sparse };

  Buffer() = default;
  explicit Buffer(size_t bytes, Use use = Use::dense);  // zeroed
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  size_t size() const { return size_; }
  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }

  // Grows to at least `bytes`. Growing loses the contents.
  void reserve(size_t bytes);
  // Gives the whole pages from `offset` on back to the system. They can be written again.
  void discard_from(size_t offset);

 private:
  void* mapping_ = nullptr;
  size_t mapping_size_ = 0;
  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace hunch

#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

namespace hunch::server {

// A sum that any thread may read, and that lasts as long as its shares.
using Total = std::shared_ptr<std::atomic<size_t>>;

// A part of a total, which it takes back when it is destroyed or replaced.
class Share {
 public:
  Share() = default;
  Share(Total total, size_t amount) : total_(std::move(total)), amount_(amount) { *total_ += amount; }
  Share(Share&& other) noexcept : total_(std::move(other.total_)), amount_(std::exchange(other.amount_, 0)) {}
  Share& operator=(Share other) noexcept {
    std::swap(total_, other.total_);
    std::swap(amount_, other.amount_);
    return *this;
  }
  ~Share() {
    if (total_) *total_ -= amount_;
  }

  size_t amount() const { return amount_; }

 private:
  Total total_;
  size_t amount_ = 0;
};

}  // namespace hunch::server

#include "server/memory/budget.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/system.h"

namespace hunch::server {
namespace {

constexpr size_t kRoomForSmaller = 8;
// The allocator keeps what is freed. Making it give that back takes milliseconds, so it is done in steps of this size.
constexpr size_t kReturnStep = 8 << 20;

}  // namespace

void MemoryBudget::set_own(size_t bytes) {
  const std::lock_guard lock(mutex_);
  own_ = bytes;
}

void MemoryBudget::lend(size_t bytes) {
  const std::lock_guard lock(mutex_);
  lent_ = bytes;
}

size_t MemoryBudget::held() const {
  const std::lock_guard lock(mutex_);
  return held_;
}

size_t MemoryBudget::borrowed() const {
  const std::lock_guard lock(mutex_);
  return held_ - std::min(held_, own_ - own_ / kRoomForSmaller);
}

Reservation::Reservation(std::shared_ptr<MemoryBudget> budget, Leaves leaves)
    : budget_(std::move(budget)), leaves_(leaves) {}

Reservation::~Reservation() { remove(SIZE_MAX); }

size_t Reservation::bytes() const {
  const std::lock_guard lock(budget_->mutex_);
  return bytes_;
}

bool Reservation::try_add(size_t more, Deadline deadline) {
  MemoryBudget& budget = *budget_;
  std::unique_lock lock(budget.mutex_);
  const auto fits_with = [&](size_t held) {
    const size_t limit = budget.own_ + budget.lent_;
    if (more > limit) return false;
    return held + more + std::min(kRoomForSmaller * (bytes_ + more), limit / static_cast<size_t>(leaves_)) <= limit;
  };
  const auto fits = [&] { return fits_with(budget.held_); };
  if (!fits()) {
    if (deadline == Deadline() || budget.has_waiter_ || !fits_with(bytes_)) return false;
    budget.has_waiter_ = true;
    const bool has_room = budget.freed_.wait_until(lock, deadline, fits);
    budget.has_waiter_ = false;
    if (!has_room) return false;
  }
  bytes_ += more;
  budget.held_ += more;
  return true;
}

void Reservation::add(size_t more) {
  const std::lock_guard lock(budget_->mutex_);
  bytes_ += more;
  budget_->held_ += more;
}

void Reservation::take_over(Reservation& other) {
  const std::lock_guard lock(budget_->mutex_);
  bytes_ += std::exchange(other.bytes_, 0);
}

void Reservation::remove(size_t fewer) {
  MemoryBudget& budget = *budget_;
  std::unique_lock lock(budget.mutex_);
  budget.peak_ = std::max(budget.peak_, budget.held_);
  fewer = std::min(fewer, bytes_);
  bytes_ -= fewer;
  budget.held_ -= fewer;
  const bool returns_memory = budget.peak_ - budget.held_ >= kReturnStep;
  if (returns_memory) budget.peak_ = budget.held_;
  lock.unlock();
  if (returns_memory) os::return_free_memory();
  budget.freed_.notify_all();
}

}  // namespace hunch::server

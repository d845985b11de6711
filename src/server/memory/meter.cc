#include "server/memory/meter.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <new>
#include <thread>
#include <utility>

#include "base/system.h"

namespace hunch::server {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestWait = 5s;  // in which the largest requests are read
// The budget is behind a lock, so a meter takes a sixteenth more than it needs, and keeps up to this much that is
// freed.
constexpr int64_t kMostCredit = 1 << 20;

constinit thread_local Meter* innermost = nullptr;
constinit std::atomic<int> patient_meters = 0;

int64_t footprint(void* block) { return static_cast<int64_t>(os::allocated_size(block) + sizeof(size_t)); }

// The system may refuse memory before the budget does, as when the heap is fragmented. The requests that are being
// read then fail and free theirs, which is worth a wait for all else, such as the engines.
void* allocate_uncounted(size_t bytes) {
  void* block = std::malloc(bytes);
  for (auto waited = 0ms; block == nullptr && patient_meters > 0 && waited < kLongestWait; waited += 10ms) {
    std::this_thread::sleep_for(10ms);
    block = std::malloc(bytes);
  }
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

}  // namespace

Meter::Meter(Reservation* reservation, Shortage shortage)
    : reservation_(reservation), shortage_(shortage), outer_(std::exchange(innermost, this)) {
  if (shortage_ == Shortage::waits_then_fails) ++patient_meters;
}

Meter::~Meter() {
  innermost = outer_;
  if (shortage_ == Shortage::waits_then_fails) --patient_meters;
  if (credit_ > 0) reservation_->remove(credit_);
  if (credit_ < 0) reservation_->add(-credit_);
}

void* Meter::allocate(size_t bytes) {
  bytes = std::max<size_t>(bytes, 1);
  Meter* meter = innermost;
  if (meter == nullptr || meter->reservation_ == nullptr) return allocate_uncounted(bytes);
  // An exception from a destructor would end the process.
  const bool may_fail = meter->shortage_ != Shortage::is_allowed && std::uncaught_exceptions() == 0;
  void* block = !may_fail ? allocate_uncounted(bytes) : meter->try_cover(bytes) ? std::malloc(bytes) : nullptr;
  if (block == nullptr) {
    meter->has_failed_ = true;
    throw std::bad_alloc();
  }
  meter->credit_ -= footprint(block);
  return block;
}

void Meter::deallocate(void* block) noexcept {
  Meter* meter = innermost;
  if (block == nullptr || meter == nullptr || meter->reservation_ == nullptr) return std::free(block);
  meter->credit_ += footprint(block);
  std::free(block);
  if (meter->credit_ > kMostCredit) meter->reservation_->remove(std::exchange(meter->credit_, 0));
}

bool Meter::try_cover(size_t bytes) {
  if (has_failed_ || bytes > INT64_MAX / 2) return false;
  const int64_t missing = static_cast<int64_t>(bytes) - credit_;
  if (missing <= 0) return true;
  const int64_t wanted = missing + std::min(static_cast<int64_t>(reservation_->bytes() / 16), kMostCredit / 2);
  if (!reservation_->try_add(wanted)) {
    if (shortage_ != Shortage::waits_then_fails) return false;
    if (deadline_ == Reservation::Deadline()) deadline_ = std::chrono::steady_clock::now() + kLongestWait;
    if (!reservation_->try_add(wanted, deadline_)) return false;
  }
  credit_ += wanted;
  return true;
}

}  // namespace hunch::server

// These replace the standard library's in each program that has the server. All forms but the aligned ones are here,
// since a sanitizer would otherwise pair its own with them.

void* operator new(size_t bytes) { return hunch::server::Meter::allocate(bytes); }
void* operator new[](size_t bytes) { return hunch::server::Meter::allocate(bytes); }
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept try {
  return hunch::server::Meter::allocate(bytes);
} catch (const std::bad_alloc&) {
  return nullptr;
}
void* operator new[](size_t bytes, const std::nothrow_t& tag) noexcept { return operator new(bytes, tag); }

void operator delete(void* block) noexcept { hunch::server::Meter::deallocate(block); }
void operator delete[](void* block) noexcept { hunch::server::Meter::deallocate(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { hunch::server::Meter::deallocate(block); }
void operator delete[](void* block, size_t /*bytes*/) noexcept { hunch::server::Meter::deallocate(block); }
void operator delete(void* block, const std::nothrow_t& /*tag*/) noexcept { hunch::server::Meter::deallocate(block); }
void operator delete[](void* block, const std::nothrow_t& /*tag*/) noexcept { hunch::server::Meter::deallocate(block); }

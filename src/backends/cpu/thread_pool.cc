#include "backends/cpu/thread_pool.h"

#include <algorithm>
#include <cfenv>
#include <optional>
#include <system_error>
#include <utility>

#include "backends/cpu/kernels/spin_pause.h"
#include "base/expect.h"
#include "base/os/memory.h"
#include "base/stopwatch.h"
#include "base/system.h"

namespace hunch::cpu {
namespace {

constexpr uint32_t kOpen = 1 << 10;
constexpr uint32_t kInside = kOpen - 1;
constexpr uint32_t kNextJob = 2 * kOpen;
static_assert(ThreadPool::kMaxThreads <= kInside);

// Long enough to bridge the sampling between two passes.
constexpr double kSpinBetweenJobs = 1;
// About the longest item. A longer wait means that its thread has lost its core, perhaps to this one.
constexpr double kSpinWithinJob = 0.2;

// Spins for some milliseconds, and then sleeps. It never yields: beside a busy process, that gives away a whole time
// slice each time. Returns the value that fits.
template <class Predicate>
uint32_t wait_until(const std::atomic<uint32_t>& counter, double spin_milliseconds, Predicate fits) {
  constexpr int kSpinsBetweenLooks = 64;  // at the clock
  std::optional<Stopwatch> waiting;
  for (int spins = 1;; ++spins) {
    const uint32_t value = counter.load(std::memory_order_acquire);
    if (fits(value)) return value;
    spin_pause();
    if (spins % kSpinsBetweenLooks != 0) continue;
    if (!waiting) waiting.emplace();
    if (waiting->milliseconds() >= spin_milliseconds) os::wait_for_change(counter, value);
  }
}

}  // namespace

int default_thread_count() { return std::min(os::usable_processors().cores, ThreadPool::kMaxThreads); }

// With more threads than processors, the awaited thread needs this one.
ThreadPool::ThreadPool(int threads, Workers workers)
    : size_(threads), spins_(threads <= os::usable_processors().logical) {
  expect_within("the thread count", threads, 1, kMaxThreads);
  if (workers == Workers::borrowed) return;
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers_.emplace_back([this, thread] { assist(thread, is_stopped_); });
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::io, "cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  dismiss(is_stopped_);
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(const std::function<void(int)>& job) {
  job_ = &job;
  state_ += kNextJob + kOpen;
  os::wake_all(state_);
  run_job(0);
  await(state_, (state_ -= kOpen) & ~kInside);
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::run_on_all(const std::function<void(int)>& job) {
  std::atomic<uint32_t> arrived = 0;
  run([&](int thread) {
    if (++arrived == size_) os::wake_all(arrived);
    await(arrived, size_);
    job(thread);
  });
}

void ThreadPool::await(const std::atomic<uint32_t>& counter, uint32_t value) const {
  wait_until(counter, spins_ ? kSpinWithinJob : 0, [value](uint32_t now) { return now == value; });
}

void ThreadPool::assist(int thread, const std::atomic<bool>& is_over) {
  std::optional<uint32_t> last_job;
  while (true) {
    uint32_t state = wait_until(state_, spins_ ? kSpinBetweenJobs : 0,
                                [&](uint32_t now) { return is_over || now / kNextJob != last_job; });
    if (is_over) return;
    const bool is_inside = enter(state);
    last_job = state / kNextJob;
    if (!is_inside) continue;
    run_job(thread);
    leave();
  }
}

void ThreadPool::dismiss(std::atomic<bool>& is_over) {
  is_over = true;
  state_ += kNextJob;  // one that is never open, to wake those that sleep
  os::wake_all(state_);
}

// Unless the job has closed. Updates `state`, which is the last that the caller has seen.
bool ThreadPool::enter(uint32_t& state) {
  while ((state & kOpen) != 0 && !state_.compare_exchange_weak(state, state + 1)) {
  }
  return (state & kOpen) != 0;
}

void ThreadPool::leave() {
  if (--state_ % kNextJob == 0) os::wake_all(state_);  // the last one out of a closed job
}

void ThreadPool::run_job(int thread) {
  // A host program may flush subnormals or round differently, and threads inherit that.
  std::fenv_t host_mode;
  std::fegetenv(&host_mode);
  std::fesetenv(FE_DFL_ENV);
  try {
    (*job_)(thread);
  } catch (...) {
    const std::lock_guard lock(error_mutex_);
    error_ = std::current_exception();
  }
  std::fesetenv(&host_mode);
}

}  // namespace hunch::cpu

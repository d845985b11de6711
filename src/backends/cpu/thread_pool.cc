#include "backends/cpu/thread_pool.h"

#include <algorithm>
#include <cfenv>
#include <system_error>
#include <utility>

#include "backends/cpu/kernels/spin_pause.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "base/system.h"

namespace hunch::cpu {
namespace {

// Spins for a while, and then sleeps. It never yields: beside a busy process, that gives away a whole time slice at
// each barrier.
void wait_for_change(const std::atomic<uint32_t>& counter, uint32_t seen, double spin_milliseconds) {
  constexpr int kSpinsBetweenLooks = 64;  // at the clock
  const Stopwatch waiting;
  do {
    for (int i = 0; i < kSpinsBetweenLooks; ++i) {
      if (counter.load(std::memory_order_acquire) != seen) return;
      spin_pause();
    }
  } while (waiting.milliseconds() < spin_milliseconds);
  counter.wait(seen);
}

}  // namespace

int default_thread_count() { return std::min(os::usable_processors().cores, ThreadPool::kMaxThreads); }

// The spin is long enough to bridge the sampling between two passes. With more threads than cores, the awaited thread
// needs this core.
ThreadPool::ThreadPool(int threads)
    : size_(threads), spin_milliseconds_(threads <= os::usable_processors().logical ? 1 : 0) {
  if (threads < 1 || threads > kMaxThreads) {
    fail(ErrorKind::invalid_argument, "the thread count must be from 1 to {}, not {}", kMaxThreads, threads);
  }
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { work(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::io, "cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  job_ = nullptr;
  ++jobs_started_;
  jobs_started_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(const std::function<void(int)>& job) {
  job_ = &job;
  ++jobs_started_;
  jobs_started_.notify_all();
  run_job(0);
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::work(int thread) {
  for (uint32_t seen = 0;; ++seen) {
    wait_for_change(jobs_started_, seen, spin_milliseconds_);
    if (job_ == nullptr) return;
    run_job(thread);
  }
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
  barrier();
}

void ThreadPool::barrier() {
  const uint32_t passed = barriers_passed_.load(std::memory_order_relaxed);
  if (arrived_.fetch_add(1, std::memory_order_acq_rel) + 1 < size_)
    return wait_for_change(barriers_passed_, passed, spin_milliseconds_);
  arrived_.store(0, std::memory_order_relaxed);
  ++barriers_passed_;
  barriers_passed_.notify_all();
}

}  // namespace hunch::cpu

#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace hunch::cpu {

inline constexpr int kCacheLine = 64;

// One thread for each physical core that this process may run on.
int default_thread_count();

// Runs one job on every thread at once; the caller is thread 0. A whole pass is one job, with barriers inside it.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 512;

  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return size_; }

  // Returns when all threads have finished. The job runs in the default floating-point mode. It may throw only if it
  // uses no barrier; one of its exceptions is then rethrown.
  void run(const std::function<void(int thread)>& job);

  // Inside a job, waits for all threads.
  void barrier();

 private:
  void work(int thread);
  void run_job(int thread);
  void stop();

  int size_;
  double spin_milliseconds_;
  const std::function<void(int)>* job_ = nullptr;  // null tells the workers to exit
  std::mutex error_mutex_;
  std::exception_ptr error_;
  std::vector<std::thread> workers_;
  alignas(kCacheLine) std::atomic<uint32_t> jobs_started_ = 0;
  alignas(kCacheLine) std::atomic<int> arrived_ = 0;
  alignas(kCacheLine) std::atomic<uint32_t> barriers_passed_ = 0;
};

}  // namespace hunch::cpu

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

// Offers one job to all threads at once; the caller is thread 0. A whole pass is one job. Nothing waits for a worker
// that the system keeps from starting, so a job shares out its work through WorkQueues, and never by thread number.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 512;

  // Borrowed workers are another library's threads, which come through `assist`.
  enum class Workers { own, borrowed };

  explicit ThreadPool(int threads, Workers workers = Workers::own);
  ~ThreadPool();

  int size() const { return size_; }

  // Returns when the caller, and every worker that has joined it, has finished. The job runs in the default
  // floating-point mode. One of its exceptions is rethrown.
  void run(const std::function<void(int thread)>& job);
  // The same, but each thread runs the job, and they start together.
  void run_on_all(const std::function<void(int thread)>& job);

  // Inside a job: waits until the counter, whose last change is notified, has this value.
  void await(const std::atomic<uint32_t>& counter, uint32_t value) const;

  // Makes the caller the worker of this number, until `dismiss` has set the flag.
  void assist(int thread, const std::atomic<bool>& is_over);
  // Between jobs.
  void dismiss(std::atomic<bool>& is_over);

 private:
  bool enter(uint32_t& state);
  void leave();
  void run_job(int thread);
  void stop();

  int size_;
  bool spins_;
  const std::function<void(int)>* job_ = nullptr;
  std::atomic<bool> is_stopped_ = false;  // for its own workers
  std::mutex error_mutex_;
  std::exception_ptr error_;
  std::vector<std::thread> workers_;
  // The job's number, whether workers may still join it, and how many are inside it.
  alignas(kCacheLine) std::atomic<uint32_t> state_ = 0;
};

}  // namespace hunch::cpu

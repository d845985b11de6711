#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace hunch::server {

// Threads that take jobs in order of arrival, and sleep without one.
class Workers {
 public:
  Workers(int threads, int max_waiting);
  // Waits for the running jobs, and drops the waiting ones.
  ~Workers();

  // False if too many are waiting. The job must not throw.
  bool try_run(std::function<void()> job);

 private:
  void work();
  void stop();

  const size_t max_waiting_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> waiting_;
  bool stops_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace hunch::server

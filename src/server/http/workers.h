#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

namespace hunch::server {

// Threads that take jobs in order of arrival, and sleep without one. Large jobs get at most half of the threads and of
// the queue, so that small ones pass them.
class Workers {
 public:
  Workers(int threads, int max_waiting);
  // Waits for the running jobs, and drops the waiting ones.
  ~Workers();

  // False if too many are waiting. The job must not throw.
  bool try_run(std::function<void()> job, bool is_large);

 private:
  struct Job {
    std::function<void()> run;
    bool is_large;
  };

  void work();
  void stop();

  const size_t max_waiting_;
  const int max_large_running_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Job> waiting_;
  int large_running_ = 0;
  bool stops_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace hunch::server

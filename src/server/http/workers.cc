#include "server/http/workers.h"

#include <algorithm>
#include <utility>

namespace hunch::server {

Workers::Workers(int threads, int max_waiting) : max_waiting_(max_waiting), max_large_running_((threads + 1) / 2) {
  try {
    for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { work(); });
  } catch (...) {
    stop();
    throw;
  }
}

Workers::~Workers() { stop(); }

bool Workers::try_run(std::function<void()> job, bool is_large) {
  {
    const std::lock_guard lock(mutex_);
    if (waiting_.size() >= max_waiting_) return false;
    if (is_large && std::ranges::count(waiting_, true, &Job::is_large) >= (max_waiting_ + 1) / 2) return false;
    waiting_.push_back({std::move(job), is_large});
  }
  changed_.notify_one();
  return true;
}

void Workers::work() {
  const auto may_run = [this](const Job& job) { return !job.is_large || large_running_ < max_large_running_; };
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stops_ || std::ranges::any_of(waiting_, may_run); });
    if (stops_) return;
    const auto next = std::ranges::find_if(waiting_, may_run);
    Job job = std::move(*next);
    waiting_.erase(next);
    large_running_ += job.is_large ? 1 : 0;
    if (!waiting_.empty()) changed_.notify_one();  // The end of a large job may have let two go.
    lock.unlock();
    std::exchange(job.run, nullptr)();
    lock.lock();
    large_running_ -= job.is_large ? 1 : 0;
  }
}

void Workers::stop() {
  {
    const std::lock_guard lock(mutex_);
    stops_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

}  // namespace hunch::server

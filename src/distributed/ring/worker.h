#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "base/stopwatch.h"
#include "distributed/ring/layers.h"
#include "distributed/ring/link.h"
#include "distributed/ring/timeouts.h"

namespace hunch::ring {

class Session;
namespace wire {
class Signature;
}

// A stage's server: it admits one coordinator at a time, and computes for it on a thread of its own. A bad message ends
// only its session, and never the worker.
class Worker {
 public:
  struct Options {
    std::string secret;  // empty on loopback
    Timeouts timeouts;
    std::function<void(std::string_view line)> log;
    std::function<void(bool is_loaded)> on_loaded;
  };

  // `layers` is a Receiver for a stage without a model.
  Worker(Layers& layers, Network& network, Options options);
  // No handler of an accepted link may be running or run later.
  ~Worker() { stop(); }

  // Takes an incoming link, as an Acceptor (link.h).
  void accept(Call call, const std::string& key, std::unique_ptr<Link> link);
  // Ends the session and the threads. Calls are refused from here on.
  void stop();

 private:
  void check(const wire::Signature& coordinator) const;
  void admit(const std::shared_ptr<Session>& session, uint64_t coordinator);
  void compute();
  void serve(Session& session);
  void heartbeat();
  void log(std::string_view line);
  void log_refusal(const Error& cause);

  Layers& layers_;
  Network& network_;
  const Options options_;

  std::mutex log_mutex_;
  std::string last_refusal_;
  Stopwatch since_refusal_;

  std::mutex mutex_;  // guards the four below
  bool is_stopping_ = false;
  std::deque<std::shared_ptr<Session>> pending_sessions_;  // that have not sent their hello yet
  std::shared_ptr<Session> session_;
  uint64_t coordinator_ = 0;

  std::condition_variable changed_;
  std::thread compute_thread_;
  std::thread heartbeat_thread_;
};

}  // namespace hunch::ring

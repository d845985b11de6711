#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "distributed/ring/link.h"

namespace hunch::test {

// Links within this process. Each keeps its own order, and none keeps order with another.
class FakeNetwork {
 public:
  // How many milliseconds a message takes, or nothing to lose it. Called for one message at a time.
  using Weather = std::function<std::optional<double>(ring::Call call, bool is_from_dialler, const std::string&)>;

  FakeNetwork();
  ~FakeNetwork();

  // What the machine at this address dials with.
  std::unique_ptr<ring::Network> from(const std::string& address);
  void listen(const std::string& address, ring::Acceptor acceptor);
  // Its peers see their links close. None of its handlers runs afterwards.
  void kill(const std::string& address);
  // Nothing reaches it or leaves it until it is killed, and nobody is told.
  void freeze(const std::string& address);
  void set_weather(Weather weather);

 private:
  using Clock = std::chrono::steady_clock;
  struct End;
  class EndLink;
  class Dialler;

  std::unique_ptr<ring::Link> dial(const std::string& from, const std::string& to, ring::Call call,
                                   const std::string& key);
  // Both are called under `mutex_`.
  void post(End& from, double delay_ms, std::function<void()> event);
  void close(End& end, const Error& cause);
  void deliver(End& end);
  void run();

  std::mutex event_mutex_;  // held while an event runs
  // Guards all below, and every End. Recursive, since handlers may own links, which close as they are dropped.
  std::recursive_mutex mutex_;
  std::condition_variable_any changed_;
  std::multimap<Clock::time_point, std::function<void()>> events_;
  std::map<std::string, ring::Acceptor> acceptors_;
  std::map<std::string, bool> is_frozen_;
  std::vector<std::shared_ptr<End>> ends_;
  Weather weather_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace hunch::test

#include "ring/fake_network.h"

#include <deque>
#include <utility>

namespace hunch::test {

struct FakeNetwork::End {
  std::string address;
  ring::Call call;
  bool is_dialler;
  End* peer = nullptr;
  std::shared_ptr<ring::Link::Handlers> handlers;
  bool is_closed = false;
  std::deque<std::string> inbox;
  std::optional<Error> last_word;  // of the peer, after the inbox
  Clock::time_point latest_due;
};

class FakeNetwork::EndLink final : public ring::Link {
 public:
  EndLink(FakeNetwork& network, End& end) : network_(network), end_(end) {}
  ~EndLink() override { close({ErrorKind::network, "it closed the connection"}); }

  void start(Handlers handlers) override {
    const std::lock_guard lock(network_.mutex_);
    if (end_.is_closed) return;
    end_.handlers = std::make_shared<Handlers>(std::move(handlers));
    network_.post(end_, 0, [&network = network_, &end = end_] { network.deliver(end); });
  }

  void send(std::string message) override {
    const std::lock_guard lock(network_.mutex_);
    if (end_.is_closed || network_.is_frozen_[end_.address] || network_.is_frozen_[end_.peer->address]) return;
    const std::optional<double> delay = network_.weather_ ? network_.weather_(end_.call, end_.is_dialler, message) : 0;
    if (!delay) return;
    network_.post(end_, *delay, [&network = network_, &peer = *end_.peer, message = std::move(message)] {
      peer.inbox.push_back(message);
      network.deliver(peer);
    });
  }

  void close(const Error& cause) override {
    const std::lock_guard lock(network_.mutex_);
    network_.close(end_, cause);
  }

 private:
  FakeNetwork& network_;
  End& end_;
};

class FakeNetwork::Dialler final : public ring::Network {
 public:
  Dialler(FakeNetwork& network, std::string address) : network_(network), address_(std::move(address)) {}

  std::unique_ptr<ring::Link> dial(const ring::Endpoint& endpoint, ring::Call call, const std::string& key) override {
    return network_.dial(address_, endpoint.address, call, key);
  }

 private:
  FakeNetwork& network_;
  std::string address_;
};

FakeNetwork::FakeNetwork() : thread_([this] { run(); }) {}

FakeNetwork::~FakeNetwork() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

std::unique_ptr<ring::Network> FakeNetwork::from(const std::string& address) {
  return std::make_unique<Dialler>(*this, address);
}

void FakeNetwork::listen(const std::string& address, ring::Acceptor acceptor) {
  const std::lock_guard lock(mutex_);
  acceptors_[address] = std::move(acceptor);
}

void FakeNetwork::kill(const std::string& address) {
  const std::lock_guard between_events(event_mutex_);
  const std::lock_guard lock(mutex_);
  acceptors_.erase(address);
  is_frozen_[address] = false;
  for (const auto& end : ends_) {
    if (end->address == address) close(*end, {ErrorKind::network, "the connection closed"});
  }
}

void FakeNetwork::freeze(const std::string& address) {
  const std::lock_guard lock(mutex_);
  is_frozen_[address] = true;
}

void FakeNetwork::set_weather(Weather weather) {
  const std::lock_guard lock(mutex_);
  weather_ = std::move(weather);
}

std::unique_ptr<ring::Link> FakeNetwork::dial(const std::string& from, const std::string& to, ring::Call call,
                                              const std::string& key) {
  const std::lock_guard lock(mutex_);
  End& near = *ends_.emplace_back(std::make_shared<End>(End{from, call, true}));
  End& far = *ends_.emplace_back(std::make_shared<End>(End{to, call, false, &near}));
  near.peer = &far;
  post(near, 0, [this, &far, key] {
    std::unique_lock guard(mutex_);
    if (is_frozen_[far.address] || is_frozen_[far.peer->address]) return;
    const auto listening = acceptors_.find(far.address);
    if (listening == acceptors_.end()) return close(far, {ErrorKind::network, "nothing listens there"});
    const ring::Acceptor acceptor = listening->second;
    guard.unlock();
    acceptor(far.call, key, std::make_unique<EndLink>(*this, far));
  });
  return std::make_unique<EndLink>(*this, near);
}

void FakeNetwork::post(End& from, double delay_ms, std::function<void()> event) {
  const auto delay = std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double, std::milli>(delay_ms));
  from.latest_due = std::max(from.latest_due, Clock::now() + delay);
  events_.emplace(from.latest_due, std::move(event));
  changed_.notify_all();
}

void FakeNetwork::close(End& end, const Error& cause) {
  if (std::exchange(end.is_closed, true)) return;
  end.handlers.reset();
  if (is_frozen_[end.address]) return;
  post(end, 0, [this, &peer = *end.peer, cause] {
    peer.last_word = peer.is_dialler ? cause : Error(ErrorKind::network, "the connection closed");
    deliver(peer);
  });
}

// Only this thread touches an inbox or a last word.
void FakeNetwork::deliver(End& end) {
  while (!end.inbox.empty() || end.last_word) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<ring::Link::Handlers> handlers = end.handlers;
    lock.unlock();
    if (!handlers) return;
    try {
      if (end.inbox.empty() && end.last_word) throw Error(*end.last_word);
      std::string message = std::move(end.inbox.front());
      end.inbox.pop_front();
      handlers->on_message(std::move(message));
    } catch (const Error& cause) {
      lock.lock();
      close(end, cause);
      lock.unlock();
      if (handlers->on_close) handlers->on_close(cause);
    }
  }
}

void FakeNetwork::run() {
  std::unique_lock lock(mutex_);
  while (!is_stopping_) {
    const Clock::time_point due = events_.empty() ? Clock::now() + std::chrono::seconds(1) : events_.begin()->first;
    if (due > Clock::now()) {
      changed_.wait_until(lock, due);
      continue;
    }
    const std::function<void()> event = std::move(events_.extract(events_.begin()).mapped());
    lock.unlock();
    {
      const std::lock_guard running(event_mutex_);
      event();
    }
    lock.lock();
  }
}

}  // namespace hunch::test

#include "server/service.h"

#include <fmt/core.h>

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <new>
#include <thread>
#include <utility>

#include "server/refusal.h"

namespace hunch::server {
namespace {

// One request on its way through the engine, whose callbacks point here.
struct Ticket {
  Request request;
  std::shared_ptr<Listener> listener;
  // A request for no tokens asks to have its prompt cached, which takes one.
  bool only_warms = request.max_tokens == 0 && request.reuse_prefix && !request.prompt_log_probs;
  std::string tenant = request.tenant;
  RequestId id = -1;
  std::exception_ptr failure;
  std::optional<Reply> reply;

  // What goes wrong for one request must not reach the engine, which would cancel all.
  template <class Action>
  void guarded(Action action) noexcept {
    try {
      if (!failure) action();
    } catch (...) {
      failure = std::current_exception();
    }
  }

  Request wired() {
    request.on_text = {};
    request.on_token = {};
    request.on_tree = {};
    request.on_error = [this](const Error& error) { guarded([&] { throw error; }); };
    if (only_warms) {
      request.max_tokens = 1;
      return std::move(request);
    }
    request.on_token = [this](const TokenEvent& event) { guarded([&] { listener->on_token(event); }); };
    if (listener->wants_trees())
      request.on_tree = [this](std::span<const DraftNode> tree) { guarded([&] { listener->on_tree(tree); }); };
    return std::move(request);
  }

  void report_failure() const noexcept {
    try {
      try {
        if (failure) std::rethrow_exception(failure);
      } catch (const std::exception& error) {
        listener->on_error(error);
      }
    } catch (...) {  // nobody is left to tell
    }
  }
};

Reply without_tokens(const Reply& reply) {
  const Timings& timings = reply.timings;
  return {.seed = reply.seed,
          .finish_reason = reply.tokens.empty() ? reply.finish_reason : FinishReason::length,
          .timings = {.cache_n = timings.cache_n,
                      .prompt_n = timings.prompt_n,
                      .prompt_ms = timings.prompt_ms,
                      .encoded_n = timings.encoded_n}};
}

class Service final : public EngineService {
 public:
  Service(Engine& engine, int slots, SharedResources& shared)
      : engine_(engine), shared_(shared), capacity_(std::min(slots + kMaxQueued, kMaxRequests)) {
    publish();
    thread_ = std::thread([this] { run(); });
  }

  ~Service() override {
    start_stopping();
    thread_.join();
    shared_.metrics.retire(this);
  }

  void start_stopping() override {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
    wake_.notify_one();
    applied_.notify_all();
  }

  bool has_stopped() const override { return has_stopped_; }

  void submit_all(std::vector<Submission> submissions) override {
    std::list<Ticket> tickets;
    for (auto& [request, listener] : submissions) {
      const bool only_scores = request.prompt_log_probs && request.max_tokens == 0;
      if (request.prompt.size() + (only_scores ? 0 : 1) > context())
        throw Refusal(Refusal::Overflow{static_cast<int>(request.prompt.size()), context()});
      engine_.check(request);
      tickets.push_back({std::move(request), std::move(listener)});
    }
    const int count = static_cast<int>(tickets.size());
    {
      const std::lock_guard lock(mutex_);
      if (is_stopping_) throw Refusal::shutdown();
      const auto own = by_tenant_.find(tickets.front().tenant);
      const bool has_few = (own == by_tenant_.end() ? 0 : own->second) + count <= kFewRequests;
      if (unfinished_ + count > std::min(capacity_ + (has_few ? kReservedPlaces : 0), kMaxRequests)) {
        throw Refusal(503, fmt::format("the server has {} requests already, and {} more would pass its limit of {}",
                                       unfinished_, count, capacity_));
      }
      by_tenant_[tickets.front().tenant] += count;
      unfinished_ += count;
      // Under the lock, so that nothing can refuse them after this.
      for (Ticket& ticket : tickets) ticket.guarded([&] { ticket.listener->on_queued(); });
      arrivals_.splice(arrivals_.end(), tickets);
    }
    wake_.notify_one();
  }

  int context() const override { return engine_.context(); }

  EngineStatus status() const override {
    const std::lock_guard lock(mutex_);
    return status_;
  }

  void share_memory(uint64_t cache_bytes, bool is_held) override {
    std::unique_lock lock(mutex_);
    allowance_ = {cache_bytes, is_held};
    wake_.notify_one();
    applied_.wait(lock, [&] { return !allowance_ || is_stopping_; });
  }

 private:
  void run() {
    for (bool goes_on = true; goes_on;) {
      goes_on = take_arrivals();
      try {
        if (!goes_on) fail_all(std::make_exception_ptr(Refusal::shutdown()));
        cancel_unwanted();
        hand_over();  // before the pass too, so that a place that was given up shows at once
        step();
        hand_over();
      } catch (const std::bad_alloc&) {
        fail_all(std::current_exception());  // which the next round reports, and so frees their memory
      }
    }
    has_stopped_ = true;
  }

  void step() try {
    const std::lock_guard turn(shared_.turns);
    apply_allowance();
    engine_.step();
  } catch (const std::exception& error) {
    if (shared_.log && !tickets_.empty()) shared_.log(fmt::format("The open requests fail: {}", error.what()));
    const Refusal refusal = Refusal::from(error);
    fail_all(std::make_exception_ptr(Refusal(refusal.status(), without_paths(refusal.what()))));
  }

  // Waits for work, but not for long: an idle engine still looks after its stages and its cache folder. Returns false
  // if it is time to stop.
  bool take_arrivals() {
    std::unique_lock lock(mutex_);
    wake_.wait_for(lock, std::chrono::milliseconds(is_held_ ? 50 : 250),
                   [&] { return is_stopping_ || allowance_ || (unfinished_ > 0 && !is_held_); });
    std::list<Ticket> arrived = std::exchange(arrivals_, {});
    const bool goes_on = !is_stopping_;
    lock.unlock();
    for (Ticket& ticket : arrived) ticket.guarded([&] { ticket.id = engine_.submit(ticket.wired()); });
    tickets_.splice(tickets_.end(), arrived);
    return goes_on;
  }

  void apply_allowance() {
    const std::lock_guard lock(mutex_);
    if (!allowance_) return;
    applied_.notify_all();
    const auto [cache_bytes, is_held] = *allowance_;
    allowance_.reset();
    engine_.share_memory(cache_bytes, is_held_ = is_held);
    status_ = engine_.status();
  }

  void fail_all(const std::exception_ptr& failure) {
    for (Ticket& ticket : tickets_) ticket.guarded([&] { std::rethrow_exception(failure); });
  }

  void cancel_unwanted() {
    for (const Ticket& ticket : tickets_) {
      if (ticket.failure || ticket.listener->wants_cancel()) engine_.cancel(ticket.id);
    }
  }

  // A client that has its reply finds its place free, and its figures in the metrics.
  void hand_over() {
    std::list<Ticket> finished;
    for (auto next = tickets_.begin(); next != tickets_.end();) {
      const auto ticket = next++;
      ticket->reply = ticket->id < 0 ? Reply{} : engine_.take_reply(ticket->id);
      if (ticket->reply) finished.splice(finished.end(), tickets_, ticket);
    }
    free_places(finished);
    std::vector<Reply> replies;
    try {
      for (Ticket& ticket : finished)
        replies.push_back(ticket.only_warms ? without_tokens(*ticket.reply) : std::move(*ticket.reply));
      publish(replies);
    } catch (const std::bad_alloc&) {
      for (Ticket& ticket : finished) ticket.failure = std::current_exception();
    }
    size_t index = 0;
    for (Ticket& ticket : finished) {
      ticket.guarded([&] { ticket.listener->on_finish(replies[index]); });
      ticket.report_failure();
      ++index;
    }
  }

  void free_places(const std::list<Ticket>& finished) {
    const std::lock_guard lock(mutex_);
    unfinished_ -= static_cast<int>(finished.size());
    for (const Ticket& ticket : finished) {
      if (--by_tenant_[ticket.tenant] == 0) by_tenant_.erase(ticket.tenant);
    }
  }

  void publish(std::span<const Reply> replies = {}) {
    EngineStatus status = engine_.status();
    const bool has_news = !replies.empty() || status.passes == 0;
    shared_.metrics.report(this, status, has_news ? engine_.drafter_statistics() : Statistics(), replies);
    const std::lock_guard lock(mutex_);
    status_ = std::move(status);
  }

  Engine& engine_;
  SharedResources& shared_;
  const int capacity_;
  // Of the engine's thread.
  std::list<Ticket> tickets_;
  bool is_held_ = false;

  mutable std::mutex mutex_;  // guards the six below
  std::list<Ticket> arrivals_;
  int unfinished_ = 0;
  bool is_stopping_ = false;
  std::map<std::string, int> by_tenant_;
  std::optional<std::pair<uint64_t, bool>> allowance_;  // that the engine has yet to hear of
  EngineStatus status_;

  std::atomic<bool> has_stopped_ = false;
  std::condition_variable wake_;
  std::condition_variable applied_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<EngineService> start_service(Engine& engine, int slots, SharedResources& shared) {
  return std::make_unique<Service>(engine, slots, shared);
}

}  // namespace hunch::server

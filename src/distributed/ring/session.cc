#include "distributed/ring/session.h"

#include "base/error.h"

namespace hunch::ring {
namespace {

// These bound the memory that a faulty coordinator can take.
constexpr int kMaxQueuedOrders = 8;
constexpr size_t kMaxCancels = 1 << 16;

}  // namespace

void Session::start(std::function<void(const std::shared_ptr<Session>&, const wire::Order::Hello&)> on_hello) {
  const std::weak_ptr<Session> weak = weak_from_this();
  control_->start({.on_message =
                       [weak, on_hello = std::move(on_hello)](const std::string& message) {
                         const std::shared_ptr<Session> self = weak.lock();
                         if (!self) return;
                         wire::Order order = read_order(message);
                         if (std::exchange(self->has_hello_, true) == order.has_hello())
                           fail(ErrorKind::invalid_argument, "a malformed message: one greeting must come first");
                         if (order.has_hello()) on_hello(self, order.hello());
                         self->take_order(std::move(order));
                       },
                   .on_close =
                       [weak](const Error& cause) {
                         const Error left(ErrorKind::network, "the coordinator has left");
                         if (const auto self = weak.lock()) self->end(cause.kind() == left.kind() ? left : cause);
                       }});
}

void Session::take_order(wire::Order order) {
  const std::lock_guard lock(mutex_);
  if (order.has_cancel()) {
    for (const uint64_t serial : order.cancel().serials()) {
      if (serial == taken_ && serial > 0) abandon_ = true;
      if (serial > taken_ && cancelled_.size() < kMaxCancels) cancelled_.insert(serial);
    }
    return;
  }
  if (++queued_orders_ > kMaxQueuedOrders)
    fail(ErrorKind::invalid_argument, "more than {} orders are waiting", kMaxQueuedOrders);
  jobs_.emplace_back(std::move(order));
  changed_.notify_all();
}

void Session::accept(Call call, std::unique_ptr<Link> link) {
  const std::lock_guard lock(mutex_);
  if (cause_of_end_) return link->close(*cause_of_end_);
  if ((call == Call::work && work_link_) || (call == Call::answers && return_link_) ||
      (call == Call::supply && fetcher_))
    return link->close({ErrorKind::invalid_argument, "the stage has that link already"});
  if (call == Call::supply) {
    fetcher_ = std::make_shared<Fetcher>(std::move(link));
    return changed_.notify_all();
  }
  if (call == Call::answers) {
    return_link_ = std::move(link);
    return changed_.notify_all();
  }

  if (call == Call::echo && echoes_.size() == kMaxMachines) echoes_.pop_front();
  const std::shared_ptr<Link>& kept =
      call == Call::work ? work_link_ = std::move(link) : echoes_.emplace_back(std::move(link));
  const std::weak_ptr<Session> weak = weak_from_this();
  kept->start({.on_message =
                   [weak, weak_link = std::weak_ptr(kept)](const std::string& message) {
                     const std::shared_ptr<Session> self = weak.lock();
                     if (const auto source = weak_link.lock(); self && source) self->take_work(*source, message);
                   },
               // If the previous machine is gone, the coordinator notices that by itself.
               .on_close =
                   [weak](const Error& cause) {
                     if (const auto self = weak.lock(); self && cause.kind() != ErrorKind::network) self->end(cause);
                   }});
}

void Session::take_work(Link& link, std::string_view message) {
  const Stopwatch since;
  std::optional<Pass> pass = read_work(message, width_, tap_width_);
  if (!pass) return link.send("");
  {
    const std::lock_guard lock(mutex_);
    if (&link != work_link_.get()) fail(ErrorKind::invalid_argument, "a malformed message: a pass off the work stream");
    if (pass->serial != ++received_)
      fail(ErrorKind::invalid_argument, "a malformed message: pass {} came where {} was due", pass->serial, received_);
    if (pass->credit_cost(row_width()) > credit_)
      fail(ErrorKind::invalid_argument, "pass {} came without credit", pass->serial);
    credit_ -= pass->credit_cost(row_width());
    jobs_.emplace_back(Arrival{std::move(*pass), since});
  }
  changed_.notify_all();
}

std::optional<Session::Job> Session::take_job() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return cause_of_end_ || !jobs_.empty(); });
  if (cause_of_end_) return std::nullopt;
  Job job = std::move(jobs_.front());
  jobs_.pop_front();
  if (const auto* arrival = std::get_if<Arrival>(&job)) {
    credit_ += arrival->pass.credit_cost(row_width());
    taken_ = arrival->pass.serial;
    abandon_ = cancelled_.erase(taken_) > 0 || arrival->pass.is_skipped;
  } else {
    --queued_orders_;
  }
  return job;
}

std::shared_ptr<PassSender> Session::open_sender(std::unique_ptr<Link> link, const std::string& name) {
  auto sender = std::make_shared<PassSender>(std::move(link), [weak = weak_from_this(), name](const Error& cause) {
    const std::shared_ptr<Session> self = weak.lock();
    if (!self || name.empty()) return;
    const std::lock_guard lock(self->mutex_);
    self->sender_error_.emplace(ErrorKind::network, fmt::format("its link to {} failed: {}", name, cause.what()));
  });
  const std::lock_guard lock(mutex_);
  if (cause_of_end_) throw Error(*cause_of_end_);
  return sender_ = std::move(sender);
}

std::unique_ptr<Link> Session::await_return_link(double timeout_ms) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::duration<double, std::milli>(timeout_ms),
                    [&] { return cause_of_end_ || return_link_; });
  if (!return_link_) fail(ErrorKind::network, "the coordinator's return link did not open");
  return std::move(return_link_);
}

std::shared_ptr<Fetcher> Session::await_fetcher(double timeout_ms) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::duration<double, std::milli>(timeout_ms),
                    [&] { return cause_of_end_ || fetcher_; });
  if (!fetcher_) fail(ErrorKind::network, "the coordinator's link for layers did not open");
  return fetcher_;
}

void Session::allow_work(int machines, int tap_width) {
  const std::lock_guard lock(mutex_);
  tap_width_ = tap_width;
  credit_ = credit_bytes(row_width(), machines);
}

// A lost outgoing link ends the session only a whole heartbeat later. Its usual cause is that the next stage has died
// or the coordinator has left, and the delay lets the coordinator see that first, and not blame this stage.
void Session::heartbeat() {
  wire::Report message;
  message.mutable_heartbeat()->set_forwarded(forwarded_);
  report(message);
  std::unique_lock lock(mutex_);
  const std::optional<Error> lost = sender_error_;
  if (!lost || !std::exchange(has_waited_since_sender_error_, true)) return;
  lock.unlock();
  end(*lost);
}

void Session::end(const Error& cause) {
  std::unique_lock lock(mutex_);
  if (cause_of_end_) return;
  cause_of_end_ = cause;
  abandon_ = true;
  jobs_.clear();
  const std::shared_ptr<PassSender> sender = sender_;
  const std::shared_ptr<Fetcher> fetcher = fetcher_;
  changed_.notify_all();
  lock.unlock();
  control_->close(cause);
  if (sender) sender->close(cause);
  if (fetcher) fetcher->close(cause);
}

std::optional<Error> Session::cause_of_end() const {
  const std::lock_guard lock(mutex_);
  return cause_of_end_;
}

}  // namespace hunch::ring

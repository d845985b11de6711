#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <variant>

#include "base/stopwatch.h"
#include "distributed/ring/fetcher.h"
#include "distributed/ring/identity.h"
#include "distributed/ring/link.h"
#include "distributed/ring/pass_sender.h"
#include "distributed/ring/wire.h"

namespace hunch::ring {

// A stage's links and queues for one coordinator and one ring. The network's threads check and enqueue, and the compute
// thread takes jobs. Any fault ends the whole session. Thread-safe.
class Session : public std::enable_shared_from_this<Session> {
 public:
  struct Arrival {
    Pass pass;
    Stopwatch since;
  };
  using Job = std::variant<wire::Order, Arrival>;

  explicit Session(std::unique_ptr<Link> control) : control_(std::move(control)) {}

  // `on_hello` hears the first order, and throws to refuse it. Otherwise that order becomes the first job.
  void start(std::function<void(const std::shared_ptr<Session>&, const wire::Order::Hello&)> on_hello);
  // A random key for this session. With it, the ring's other machines can dial this stage without knowing its secret.
  const std::string& ticket() const { return ticket_; }
  void accept(Call call, std::unique_ptr<Link> link);

  // Waits for the next job. Nothing once the session has ended.
  std::optional<Job> take_job();
  // Set when the pass that was taken last is cancelled, or the session ends.
  const std::atomic<bool>& abandon() const { return abandon_; }
  // Wraps an outgoing link, which replaces the previous one and closes when the session ends. `name` is the other
  // end's, for messages. Without one, losing the link does not end the session.
  std::shared_ptr<PassSender> open_sender(std::unique_ptr<Link> link, const std::string& name = "");
  // The link for the last stage's answers. Throws if the coordinator has not dialled it in time.
  std::unique_ptr<Link> await_return_link(double timeout_ms);
  // The same for the stream that brings a model's pieces, which closes when the session ends.
  std::shared_ptr<Fetcher> await_fetcher(double timeout_ms);
  // Of the model's rows, which limits the size of messages.
  void set_width(int width) { width_ = width; }
  // Passes are refused until this is called.
  void allow_work(int machines, int tap_width);

  void report(const wire::Report& report) { control_->send(report.SerializeAsString()); }
  void note_forwarded(uint64_t serial) { forwarded_ = serial; }
  void heartbeat();

  // Ends the session, and tells the coordinator why. Only the first cause counts.
  void end(const Error& cause);
  std::optional<Error> cause_of_end() const;

 private:
  int row_width() const { return width_ + tap_width_; }
  void take_order(wire::Order order);
  void take_work(Link& link, std::string_view message);

  const std::unique_ptr<Link> control_;
  const std::string ticket_ = random_key();
  std::atomic<int> width_ = 1;
  std::atomic<int> tap_width_ = 0;
  std::atomic<bool> abandon_ = false;
  std::atomic<uint64_t> forwarded_ = 0;

  mutable std::mutex mutex_;  // guards all below
  std::condition_variable changed_;
  std::optional<Error> cause_of_end_;
  bool has_hello_ = false;
  std::deque<Job> jobs_;
  int queued_orders_ = 0;
  size_t credit_ = 0;
  uint64_t received_ = 0;         // the serial number of the last pass to arrive
  uint64_t taken_ = 0;            // and of the last that `take_job` gave out
  std::set<uint64_t> cancelled_;  // serial numbers after `taken_`; a cancel may overtake its pass
  std::shared_ptr<Link> work_link_;
  std::deque<std::shared_ptr<Link>> echoes_;
  std::unique_ptr<Link> return_link_;
  std::shared_ptr<Fetcher> fetcher_;
  std::shared_ptr<PassSender> sender_;
  std::optional<Error> sender_error_;
  bool has_waited_since_sender_error_ = false;
};

}  // namespace hunch::ring

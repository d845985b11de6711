#include "distributed/ring/worker.h"

#include "base/error.h"
#include "base/utf8.h"
#include "distributed/ring/executor.h"
#include "distributed/ring/session.h"
#include "distributed/ring/signature.h"

namespace hunch::ring {
namespace {

constexpr size_t kMaxPendingSessions = 8;
// The least time between two logged refusals, and between two equal ones. A stranger must not be able to flood the log.
constexpr double kMsBetweenRefusals = 1000;
constexpr double kMsBetweenRepeats = 60'000;

Error stopping() { return {ErrorKind::network, "it is shutting down"}; }

}  // namespace

Worker::Worker(Layers& layers, Network& network, Options options)
    : layers_(layers),
      network_(network),
      options_(std::move(options)),
      compute_thread_([this] { compute(); }),
      heartbeat_thread_([this] { heartbeat(); }) {}

void Worker::stop() {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(is_stopping_, true)) return;
    pending_sessions_.clear();
    if (session_) session_->end(stopping());
  }
  changed_.notify_all();
  compute_thread_.join();
  heartbeat_thread_.join();
}

void Worker::accept(Call call, const std::string& key, std::unique_ptr<Link> link) {
  std::unique_lock lock(mutex_);
  if (is_stopping_) return link->close(stopping());
  if (call != Call::control) {
    if (session_ && is_same_key(key, session_->ticket())) return session_->accept(call, std::move(link));
    return link->close({ErrorKind::network, "the ticket is not that of the stage's present session"});
  }
  if (!is_same_key(key, options_.secret)) {
    lock.unlock();
    const Error cause(ErrorKind::not_found, "the secret in the join string is wrong");
    link->close(cause);
    return log_refusal(cause);
  }
  if (pending_sessions_.size() == kMaxPendingSessions) pending_sessions_.pop_front();
  pending_sessions_.push_back(std::make_shared<Session>(std::move(link)));
  pending_sessions_.back()->start([this](const std::shared_ptr<Session>& session, const wire::Order::Hello& hello) {
    try {
      check(hello.signature());
      admit(session, hello.coordinator());
    } catch (const Error& cause) {
      log_refusal(cause);
      throw;
    }
  });
}

void Worker::check(const wire::Signature& coordinator) const {
  if (dynamic_cast<const Receiver*>(&layers_) != nullptr) return expect_same_versions(coordinator);
  // The coordinator may have the very file that is now at this stage's path, so "another model" would mislead.
  if (layers_.facts().hash != coordinator.model() && layers_.has_changed())
    fail(ErrorKind::bad_file, "its model's file has changed since it was opened; start the stage again");
  expect_same_signature(signature_of(layers_.facts()), coordinator);
}

// A coordinator may dial again before this end has noticed that its old connection is dead.
void Worker::admit(const std::shared_ptr<Session>& session, uint64_t coordinator) {
  const std::lock_guard lock(mutex_);
  if (is_stopping_) throw stopping();
  if (session_ && !session_->cause_of_end() && coordinator != coordinator_)
    fail(ErrorKind::network, "it is busy with another coordinator");
  if (session_) session_->end({ErrorKind::network, "the coordinator is forming a new ring"});
  std::erase(pending_sessions_, session);
  session_ = session;
  coordinator_ = coordinator;
  changed_.notify_all();
}

void Worker::compute() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return is_stopping_ || session_; });
    if (is_stopping_) return session_.reset();
    const std::shared_ptr<Session> session = session_;
    lock.unlock();
    serve(*session);
    lock.lock();
    if (session_ == session) session_.reset();
  }
}

void Worker::serve(Session& session) {
  log("A coordinator has joined");
  try {
    Executor executor(session, layers_, network_, options_.timeouts,
                      {.log = [this](std::string_view line) { log(line); },
                       .on_loaded =
                           [this](bool is_loaded) {
                             if (options_.on_loaded) options_.on_loaded(is_loaded);
                           }});
    while (std::optional<Session::Job> job = session.take_job()) executor.perform(std::move(*job));
  } catch (const Error& error) {
    session.end(error);
  } catch (const std::bad_alloc&) {
    session.end({ErrorKind::io, "it is out of memory"});
  }
  log(fmt::format("The session has ended: {}", session.cause_of_end().value_or(stopping()).what()));
}

void Worker::heartbeat() {
  const std::chrono::duration<double, std::milli> interval(options_.timeouts.heartbeat);
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, interval, [&] { return is_stopping_; })) {
    if (session_) session_->heartbeat();
  }
}

// An error may quote a string of any length from a coordinator's header.
void Worker::log(std::string_view line) {
  constexpr size_t kMaxBytes = 2 * kMaxQuotedBytes;
  std::string text(line.substr(0, kMaxBytes));
  if (line.size() > kMaxBytes) text = text.substr(0, utf8::complete_length(text)) + "...";
  const std::lock_guard lock(log_mutex_);
  if (options_.log) options_.log(text);
}

void Worker::log_refusal(const Error& cause) {
  {
    const std::lock_guard lock(log_mutex_);
    const double quiet_ms = last_refusal_ == cause.what() ? kMsBetweenRepeats : kMsBetweenRefusals;
    if (!last_refusal_.empty() && since_refusal_.milliseconds() < quiet_ms) return;
    last_refusal_ = cause.what();
    since_refusal_ = {};
  }
  log(fmt::format("Refused a coordinator: {}", cause.what()));
}

}  // namespace hunch::ring

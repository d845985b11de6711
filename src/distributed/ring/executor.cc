#include "distributed/ring/executor.h"

#include "base/error.h"
#include "distributed/ring/join.h"
#include "distributed/ring/signature.h"
#include "graph/language_model.h"

namespace hunch::ring {
namespace {

constexpr size_t kMaxSequences = 1 << 16;

std::unique_ptr<Link> dial(Network& network, const wire::Peer& peer, Call call) {
  const Endpoint endpoint{peer.address(), peer.fingerprint()};
  check_endpoint(endpoint);
  if (!is_hexadecimal(peer.ticket(), kKeyDigits)) fail(ErrorKind::invalid_argument, "a malformed message: no ticket");
  return network.dial(endpoint, call, peer.ticket());
}

wire::Report measured(const LinkSpeed& speed) {
  wire::Report report;
  report.mutable_measured()->set_is_reachable(true);
  report.mutable_measured()->set_delay_ms(speed.delay_ms);
  report.mutable_measured()->set_bytes_per_ms(speed.bytes_per_ms);
  return report;
}

}  // namespace

Executor::~Executor() {
  if (supply_) receiver_->close();
}

void Executor::perform(Session::Job job) {
  if (auto* arrival = std::get_if<Session::Arrival>(&job)) return compute(arrival->pass, arrival->since);
  session_.report(execute(std::get<wire::Order>(job)));
}

wire::Report Executor::execute(const wire::Order& order) {
  if (order.has_hello()) return receiver_ != nullptr ? ask_for_model(order.hello().signature()) : welcome();
  if (receiver_ != nullptr && !supply_) {
    if (order.has_open()) return open(order.open());
    fail(ErrorKind::invalid_argument, "a malformed message: an order before the model");
  }
  if (!sender_ && order.has_ping()) return ping(order.ping());
  if (!stage_ && order.has_load()) {
    const wire::Order::Load& part = order.load();
    return load(part.first(), part.end(), {part.taps().begin(), part.taps().end()});
  }
  if (stage_ && !sender_ && order.has_connect()) return connect(order.connect());
  fail(ErrorKind::invalid_argument, "a malformed message: an order out of turn");
}

wire::Report Executor::ask_for_model(const wire::Signature& coordinator) {
  cache_types_ = cache_types_of(coordinator);
  wire::Report report;
  report.mutable_welcome()->set_ticket(session_.ticket());
  report.mutable_welcome()->set_needs_model(true);
  return report;
}

wire::Report Executor::open(const wire::Order::Open& order) {
  fetcher_ = session_.await_fetcher(timeouts_.reply);
  events_.on_loaded(false);
  receiver_->open(order, cache_types_,
                  supply_.emplace(Supply{*fetcher_, timeouts_.progress,
                                         std::bind_front(&Executor::report_progress, this), events_.log}));
  return welcome();
}

void Executor::report_progress(Supply::Task task, uint64_t done, uint64_t total) {
  constexpr double kMsBetweenReports = 100;
  if (const std::optional<Error> cause = session_.cause_of_end()) throw Error(*cause);
  if (sender_) return;  // a pass has read a weight, and the coordinator awaits no report
  const std::pair now(task, done == total);
  if (std::exchange(last_progress_, now) == now && since_progress_.milliseconds() < kMsBetweenReports) return;
  since_progress_ = {};
  wire::Report message;
  message.mutable_progress()->set_task(task);
  message.mutable_progress()->set_done(done);
  message.mutable_progress()->set_total(total);
  session_.report(message);
}

wire::Report Executor::welcome() {
  session_.set_width(layers_.facts().width);
  const planner::Machine machine = layers_.machine();
  memory_ = machine.memory;
  wire::Report report;
  report.mutable_welcome()->set_ticket(session_.ticket());
  report.mutable_welcome()->set_memory(machine.memory);
  report.mutable_welcome()->set_ms_per_byte(machine.ms_per_byte);
  report.mutable_welcome()->set_is_inexact(!machine.is_exact);
  if (receiver_ != nullptr) report.mutable_welcome()->set_storage(machine.storage);
  return report;
}

wire::Report Executor::ping(const wire::Peer& peer) {
  const std::shared_ptr<PassSender> echo = session_.open_sender(dial(network_, peer, Call::echo));
  try {
    return measured({.delay_ms = echo->measure_delay(timeouts_.silence)});
  } catch (const Error&) {  // the ring may not need this link
    wire::Report report;
    report.mutable_measured()->set_is_reachable(false);
    return report;
  }
}

wire::Report Executor::load(int first, int end, const Taps& taps) {
  const Layers::Facts& facts = layers_.facts();
  if (first < 1 || end <= first || end > facts.layers())
    fail(ErrorKind::invalid_argument, "a stage cannot run layers {} up to {} of {}", first, end, facts.layers());
  tap_width_ = layers_.tap_width(taps, facts.layers());
  earlier_tap_width_ = layers_.tap_width(taps, first);
  const uint64_t weights = facts.demand.sum(first, end).weights;
  if (const uint64_t needed = least_bytes(facts.demand.sum(first, end)); needed > memory_) {
    fail(ErrorKind::io, "layers {} to {} need {} MB, and it has {} MB", first, end - 1, needed / 1'000'000,
         memory_ / 1'000'000);
  }
  cache_limit_ = memory_ - weights;
  is_last_ = end == facts.layers();

  const auto progress = std::bind_front(&Executor::report_progress, this, wire::Report::Progress::LOADING);
  events_.on_loaded(false);
  stage_ = layers_.load(first, end, taps, progress);
  wire::Report report;
  for (int layer = first; layer < end && receiver_ == nullptr; ++layer) {
    report.mutable_loaded()->add_hashes(layers_.hash(layer));
    progress(weights, weights);
  }
  report.mutable_loaded()->set_token_ms(time_pass(*stage_, facts.width, 1, earlier_tap_width_));
  events_.on_loaded(true);
  events_.log(fmt::format("Holding layers {} to {} ({} MB)", first, end - 1, weights / 1'000'000));
  return report;
}

wire::Report Executor::connect(const wire::Order::Connect& order) {
  if (order.has_next() == is_last_)
    fail(ErrorKind::invalid_argument, "a malformed message: only the last layer's rows go back to the coordinator");
  if (const size_t credit = credit_bytes(layers_.facts().width + tap_width_, order.machines()); credit > memory_) {
    fail(ErrorKind::io, "the passes in a ring of {} machines may take {} MB, and it has {} MB", order.machines(),
         credit / 1'000'000, memory_ / 1'000'000);
  }
  const std::string name = is_last_ ? "the coordinator" : order.next().address();
  sender_ = session_.open_sender(
      is_last_ ? session_.await_return_link(timeouts_.reply) : dial(network_, order.next(), Call::work), name);
  session_.allow_work(order.machines(), tap_width_);
  try {
    return measured(sender_->measure(layers_.facts().width, timeouts_.reply));
  } catch (const Error& error) {
    fail(ErrorKind::network, "its link to {} failed: {}", name, error.what());
  }
}

void Executor::compute(Pass& pass, const Stopwatch& since_arrival) {
  const Stopwatch working;
  for (const Edit& edit : pass.edits) apply(edit);
  if (!pass.nodes.empty()) {
    for (const Segment& segment : pass.segments) sequences_.insert(segment.sequence);
    Values input;
    input.blocks[kHidden] = {layers_.facts().width, std::move(pass.rows)};
    input.blocks[kTaps] = {earlier_tap_width_, std::move(pass.taps)};
    Values output = stage_->extend_unless(session_.abandon(), pass.segments, std::move(input));
    if (session_.cause_of_end()) return;  // sent on as skipped, the pass would look like the last stage's fault
    pass.is_skipped = output.blocks.empty();
    pass.rows = std::move(output.blocks[kHidden].data);
    pass.taps = std::move(output.blocks[kTaps].data);
    check_cache();
  }
  if (is_last_) {
    pass.edits.clear();
    pass.set_segments({});
  }
  const double work = working.milliseconds();
  pass.work_ms += work;
  pass.slowest_ms = std::max(pass.slowest_ms, work);
  pass.held_ms += since_arrival.milliseconds();
  sender_->send(pass);
  session_.note_forwarded(pass.serial);
}

void Executor::apply(const Edit& edit) {
  sequences_.insert(edit.sequence);
  if (edit.kind == Edit::Kind::fork) sequences_.insert(edit.target);
  if (edit.kind == Edit::Kind::release) sequences_.erase(edit.sequence);
  edit.apply_to(*stage_);
  check_cache();
}

// Guards against a faulty coordinator. A sound one stays well within both limits.
void Executor::check_cache() const {
  if (sequences_.size() > kMaxSequences) fail(ErrorKind::io, "it was given more than {} sequences", kMaxSequences);
  if (stage_->cache_use({}).bytes > cache_limit_)
    fail(ErrorKind::io, "its cache has outgrown the {} MB that it has room for", cache_limit_ / 1'000'000);
}

}  // namespace hunch::ring

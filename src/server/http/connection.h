#pragma once

#include <algorithm>
#include <array>
#include <list>
#include <new>

#include "base/stopwatch.h"
#include "server/http/loop.h"

namespace hunch::server {

// One client. It lives on the I/O thread. A read is always pending, so that the client's leaving is seen at once.
class Transport::Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Loop& loop, Socket socket)
      : loop_(loop), socket_(std::move(socket)), timer_(socket_.get_executor()), input_memory_(loop.limits.memory) {}

  void start() {
    ErrorCode ignored;
    socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
    peer_ = socket_.remote_endpoint(ignored).address().to_string();
    await_request();
    read();
  }

  void wake() {
    guarded([this] { flush(); });
  }

  // Never, while a route works for it.
  Clock::time_point idle_since() const { return turn_ && turn_->routed.amount() > 0 ? kNever : active_at_; }
  size_t uploaded_bytes() const { return phase_ == Phase::body ? turn_->body_memory->bytes() : 0; }

  void refuse(const Refusal& refusal) {
    turn_->closes = true;
    std::string().swap(turn_->reader.request().body);
    turn_->body_memory.reset();
    std::string().swap(input_);
    respond(refusal.response(turn_->outcome.path));
  }

  void refuse_if_unanswered(const Refusal& refusal) {
    guarded([&] {
      if (is_reading()) return refuse(refusal);
      if (turn_ && turn_->outbox) turn_->outbox->respond_first(refusal.response(turn_->outcome.path));
    });
  }

  // A client in the middle of a request hears why, if the first write gets through.
  void evict() {
    guarded([this] {
      if (is_reading()) refuse(Refusal(503, "the server has too many connections, and this one was the idlest"));
    });
    close();
  }

  void close() {
    if (phase_ == Phase::closed) return;
    phase_ = Phase::closed;
    ErrorCode ignored;
    socket_.close(ignored);
    timer_.cancel();
    queued_.clear();
    loop_.forget(shared_from_this());
    if (turn_) end_turn(false);
  }

 private:
  enum class Phase { idle, head, body, answering, lingering, closed };

  // One request and its response.
  struct Turn {
    explicit Turn(const HttpLimits& limits) : reader(limits) {}

    std::unique_ptr<Reservation> body_memory;
    RequestReader reader;
    Stopwatch stopwatch;
    Routing routing;
    Outcome outcome;
    Share open, routed;
    std::shared_ptr<Outbox> outbox;
    std::string ping;
    bool closes = false;
    bool is_answered = false;  // nothing more will be queued
    bool is_broken = false;
  };

  bool is_reading() const { return phase_ == Phase::head || phase_ == Phase::body; }

  // Whatever goes wrong, such as a lack of memory, costs only this connection.
  template <class Work>
  void guarded(Work work) {
    if (phase_ == Phase::closed) return;
    try {
      work();
    } catch (const std::exception&) {
      close();
    }
  }

  void read() {
    socket_.async_read_some(asio::buffer(buffer_), [this, self = shared_from_this()](ErrorCode error, size_t size) {
      guarded([&] {
        if (error) return close();
        receive({buffer_.data(), size});
        if (phase_ == Phase::closed) return;
        count_input();
        read();
      });
    });
  }

  void receive(std::string_view bytes) {
    if (phase_ == Phase::lingering) return;
    if (phase_ == Phase::answering) {
      // These are the next requests. If there are too many to keep, the client will send them again.
      if (input_.size() + bytes.size() > loop_.limits.head_bytes) turn_->closes = true;
      if (!turn_->closes) input_ += bytes;
      return;
    }
    input_ += bytes;
    parse();
  }

  // A long head or a long pipeline takes memory too. A usual one is free, so that /health never fails for want of it.
  void count_input() {
    constexpr size_t kFreeBytes = 8 << 10;
    constexpr size_t kCopiesOfHead = 3;  // in the headers, the outcome and a response
    if (input_.empty()) input_.shrink_to_fit();
    const size_t used = input_.capacity() + (turn_ ? kCopiesOfHead * turn_->reader.head_bytes() : 0);
    const size_t wanted = used - std::min(used, kFreeBytes), had = input_memory_.bytes();
    if (wanted < had) input_memory_.remove(had - wanted);
    if (wanted <= had || input_memory_.try_add(wanted - had)) return;
    if (is_reading()) return refuse(Refusal::from(std::bad_alloc()));
    if (turn_) turn_->closes = true;
    std::string().swap(input_);
  }

  void await_request() {
    phase_ = Phase::idle;
    active_at_ = Clock::now();
    set_deadline(active_at_ + loop_.limits.idle_timeout);
    parse();
    if (phase_ != Phase::closed) count_input();
  }

  void parse() {
    if (phase_ == Phase::idle) {
      input_.erase(0, input_.find_first_not_of("\r\n"));  // Some clients end a body with a line break too many.
      if (input_.empty()) return;
      turn_.emplace(loop_.limits);
      phase_ = Phase::head;
      active_at_ = Clock::now();
      set_deadline(active_at_ + loop_.limits.read_timeout);
    }
    try {
      if (phase_ == Phase::head && turn_->reader.read_head(input_)) admit();
      if (phase_ == Phase::body) read_body();
    } catch (const std::exception& error) {
      if (!is_reading()) throw;
      refuse(Refusal::from(error));
    }
  }

  void admit() {
    Turn& turn = *turn_;
    const HttpRequest& head = turn.reader.request();
    turn.outcome = {.method = head.method, .path = head.path};
    turn.open = Share(loop_.open_requests, 1);  // First, so that a drain cannot begin and end during `admit`.
    turn.routing = loop_.handler.admit(head);
    turn.closes = turn.routing.closes || !turn.reader.keeps_alive();
    if (turn.routing.response) {
      turn.closes |= !turn.reader.is_complete();
      return respond(std::move(*turn.routing.response));
    }
    turn.reader.check_body_size();
    // The other half is for reading the bodies.
    turn.body_memory = std::make_unique<Reservation>(loop_.limits.memory, Reservation::Leaves::a_half);
    phase_ = Phase::body;
    set_deadline(Clock::now() + loop_.limits.read_timeout);
    if (turn.reader.expects_continue() && !turn.reader.is_complete()) {
      queue(std::string(kContinue));
      flush();
    }
  }

  void read_body() {
    const size_t before = turn_->reader.request().body.size();
    make_room_for_body();
    const bool is_complete = turn_->reader.read_body(input_);
    if (const int64_t added = turn_->reader.request().body.size() - before; added > 0) {
      // Each byte earns a little time, so a trickle runs out of it just as silence does.
      active_at_ = Clock::now();
      set_deadline(
          std::min(deadline_ + added * loop_.limits.body_time_per_byte, active_at_ + loop_.limits.read_timeout));
    }
    if (is_complete) start_route();
  }

  void make_room_for_body() {
    std::string& body = turn_->reader.request().body;
    const size_t capacity = turn_->reader.body_capacity_for(input_.size());
    if (capacity == body.capacity()) return;
    Reservation& memory = *turn_->body_memory;
    while (!memory.try_add(capacity - memory.bytes())) {
      if (!loop_.refuse_upload_above(capacity)) throw std::bad_alloc();
    }
    body.reserve(capacity);
  }

  void start_route() {
    if (const size_t limit = loop_.limits.connections / 2; *loop_.routed_requests >= limit)
      throw Refusal(503, fmt::format("the server is at its limit of {} requests in progress", limit));
    Turn& turn = *turn_;
    const bool is_large = turn.reader.request().body.size() > loop_.limits.large_body_bytes;
    turn.outbox = std::make_shared<Outbox>(
        std::move(turn.reader.request()), *turn.body_memory, loop_.limits,
        [&loop = loop_, weak = weak_from_this()](Outbox::Urgency urgency) { loop.wake(weak, urgency); });
    const auto job = [outbox = turn.outbox, route = std::move(turn.routing.route)] {
      if (outbox->is_gone()) return;
      std::shared_ptr<Exchange> exchange;
      try {
        exchange = Outbox::lend(outbox);
        route(exchange);
      } catch (const std::exception& error) {
        outbox->fail(error);
      }
      outbox->release_body();
    };
    if (!loop_.workers.try_run(job, is_large)) {
      turn.outbox->release_body();
      throw Refusal(503, fmt::format("the server is at its limit of {} requests that wait to be read{}",
                                     loop_.limits.worker_queue, is_large ? ", of which half may be large" : ""));
    }
    turn.routed = Share(loop_.routed_requests, 1);
    phase_ = Phase::answering;
    set_deadline(Clock::now() + loop_.limits.ping_interval);
  }

  void respond(HttpResponse response) {
    phase_ = Phase::answering;
    queue_response(std::move(response));
    set_deadline(Clock::now() + loop_.limits.write_timeout);
    flush();
  }

  // Small texts are joined into one write. A large one is never copied.
  void queue(std::string text) {
    constexpr size_t kMostJoinedBytes = 64 << 10;
    if (text.empty()) return;
    if (!queued_.empty() && queued_.back().size() + text.size() <= kMostJoinedBytes)
      queued_.back() += text;
    else
      queued_.push_back(std::move(text));
  }

  void queue_response(HttpResponse response) {
    queue(response_head(response, turn_->routing.headers, turn_->closes));
    if (turn_->outcome.method != "HEAD") queue(std::move(response.body));
    turn_->outcome.status = response.status;
    turn_->is_answered = true;
  }

  void queue_events(std::string events) {
    if (!events.empty()) queue(turn_->reader.is_http_1_1() ? chunk(events) : std::move(events));
  }

  void empty_outbox() {
    Turn& turn = *turn_;
    Outbox::Contents contents = turn.outbox->take();
    if (contents.stage == Outbox::Stage::unanswered) return;
    if (contents.stage != Outbox::Stage::streaming) turn.routed = {};
    if (contents.response) return queue_response(std::move(*contents.response));

    if (contents.ping) {
      queue(stream_head(turn.outcome.path, turn.reader.is_http_1_1(), turn.routing.headers, turn.closes));
      turn.ping = std::move(*contents.ping);
      turn.outcome.status = 200;
    }
    for (std::string& piece : contents.events) queue_events(std::move(piece));
    if (contents.stage == Outbox::Stage::whole && turn.reader.is_http_1_1()) queue(std::string(kLastChunk));
    turn.is_answered = contents.stage != Outbox::Stage::streaming;
    turn.is_broken = contents.stage == Outbox::Stage::broken;
  }

  // Starts one write of what waits, unless one is under way. With nothing to write, moves on.
  void flush() {
    const bool has_route = turn_ && turn_->outbox && !turn_->is_answered;
    if (has_route && turn_->outbox->is_gone()) return close();
    if (!writing_.empty()) return;
    if (has_route && queued_.empty()) empty_outbox();
    if (!queued_.empty()) {
      writing_ = std::move(queued_.front());
      queued_.pop_front();
      return write(0);
    }
    if (phase_ != Phase::answering) return;
    if (turn_->is_answered) return finish();
    set_deadline(Clock::now() + loop_.limits.ping_interval);
  }

  void write(size_t offset) {
    active_at_ = Clock::now();
    if (phase_ == Phase::answering) set_deadline(active_at_ + loop_.limits.write_timeout);
    const auto on_written = [this, self = shared_from_this(), offset](ErrorCode error, size_t size) {
      guarded([&] {
        if (error) return close();
        if (offset + size < writing_.size()) return write(offset + size);
        std::string().swap(writing_);
        flush();
      });
    };
    socket_.async_write_some(asio::buffer(writing_) + offset, on_written);
  }

  void finish() {
    const bool closes = turn_->closes || turn_->is_broken;
    end_turn(!turn_->is_broken);
    if (!closes) return await_request();
    // Closing a socket that is still receiving sends a reset, which can destroy the response before the client reads
    // it. So only this direction ends, and what still comes is thrown away.
    phase_ = Phase::lingering;
    ErrorCode ignored;
    socket_.shutdown(Socket::shutdown_send, ignored);
    set_deadline(Clock::now() + loop_.limits.linger_timeout);
  }

  void end_turn(bool is_whole) {
    if (turn_->outbox) turn_->outbox->close(!is_whole);
    written_for_ = writing_.empty() ? nullptr : turn_->outbox;
    const Share open = std::move(turn_->open);
    Outcome outcome = std::move(turn_->outcome);
    outcome.is_whole = is_whole;
    outcome.caller = std::move(turn_->routing.caller);
    if (turn_->outbox) outcome.note = turn_->outbox->take_note();
    outcome.milliseconds = turn_->stopwatch.milliseconds();
    turn_.reset();
    outcome.peer = peer_;
    if (open.amount() > 0 || outcome.status != 0) loop_.handler.on_end(outcome);
  }

  // A later deadline leaves the timer alone, so that a stream's writes make no calls to set it.
  void set_deadline(Clock::time_point deadline) {
    deadline_ = deadline;
    if (deadline >= alarm_) return;
    alarm_ = deadline;
    timer_.expires_at(deadline);
    timer_.async_wait([this, self = shared_from_this()](ErrorCode cancelled) {
      if (cancelled) return;
      alarm_ = kNever;
      guarded([this] { Clock::now() < deadline_ ? set_deadline(deadline_) : time_out(); });
    });
  }

  void time_out() {
    if (is_reading()) return refuse(Refusal(408, "the request arrived too slowly"));
    if (phase_ != Phase::answering || !writing_.empty()) return close();
    queue_events(turn_->ping);
    flush();
  }

  Loop& loop_;
  Socket socket_;
  std::string peer_;
  Phase phase_ = Phase::idle;
  std::shared_ptr<Outbox> written_for_;  // counts the bytes of a write that was cut off, until they are freed
  std::optional<Turn> turn_;             // from a request's first byte to its response's last

  Timer timer_;
  Clock::time_point deadline_ = kNever;
  Clock::time_point alarm_ = kNever;  // of the timer
  Clock::time_point active_at_;

  std::array<char, 16 << 10> buffer_;
  Reservation input_memory_;
  std::string input_;
  std::string writing_;
  std::list<std::string> queued_;
};

}  // namespace hunch::server

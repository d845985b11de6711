#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/http/exchange.h"
#include "server/http/limits.h"
#include "server/memory/budget.h"

namespace hunch::server {

// Where a route leaves its answer for the I/O thread. It may outlive the connection and the server.
class Outbox final : public Exchange {
 public:
  enum class Urgency { soon, now };
  enum class Stage { unanswered, streaming, whole, broken };

  // What has come since the last `take`.
  struct Contents {
    std::optional<HttpResponse> response;
    std::optional<std::string> ping;  // present when a stream starts
    std::vector<std::string> events;  // in pieces, so that a backlog is never copied whole
    Stage stage = Stage::unanswered;
  };

  // `wake` asks for a `take`, and must not throw. It is called under a lock, once for any run of events, and never
  // after `close`. The body's memory joins the request's, which would otherwise wait for it to be freed.
  Outbox(HttpRequest request, Reservation& body_memory, const HttpLimits& limits, std::function<void(Urgency)> wake);

  // For the route. When its last copy goes, an unfinished answer fails, so that no client waits for ever.
  static std::shared_ptr<Exchange> lend(const std::shared_ptr<Outbox>& outbox);

  const HttpRequest& request() const override { return request_; }
  void respond(HttpResponse response) override;
  void start_stream(std::string ping) override;
  void send(std::string_view bytes) override;
  void end_stream_with(std::string_view last_bytes) override;
  const std::shared_ptr<Reservation>& memory() const override { return memory_; }
  void note(std::string_view words) override;
  bool is_gone() const override { return is_gone_.load(std::memory_order_relaxed); }

  // Responds with the error, or breaks a stream off. Without the memory even for that, it drops the client.
  void fail(const std::exception& error) noexcept;
  // Whether it took the response, which it does only if the route has not begun one.
  bool respond_first(HttpResponse response);
  // Once the route has returned.
  void release_body();

  // Only when all that was taken before has been written.
  Contents take();
  std::string take_note();
  // Nothing more will be taken.
  void close(bool is_client_gone);

 private:
  bool is_at(Stage stage) const { return wake_ && contents_.stage == stage; }
  bool is_unfinished();
  void append(std::string_view bytes);
  void advance(Stage stage);

  // These come first, so that they outlast what they count.
  const std::shared_ptr<Reservation> memory_;
  Reservation events_memory_;

  HttpRequest request_;
  size_t body_bytes_;  // of `memory_`
  const size_t max_unsent_;
  std::atomic<bool> is_gone_ = false;

  std::mutex mutex_;
  std::function<void(Urgency)> wake_;  // empty once closed
  bool has_woken_ = false;             // since the last `take`
  Contents contents_;
  size_t waiting_bytes_ = 0;  // of its events
  size_t taken_bytes_ = 0;    // of those that are being written
  std::string note_;
};

}  // namespace hunch::server

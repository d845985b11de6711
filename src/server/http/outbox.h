#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "server/http/exchange.h"
#include "server/http/share.h"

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
    std::string events;
    Stage stage = Stage::unanswered;
  };

  // `wake` asks for a `take`. It is called under a lock, once for any run of events, and never after `close`.
  Outbox(HttpRequest request, Share body_share, size_t max_unsent, std::function<void(Urgency)> wake);

  // For the route. When its last copy goes, an unfinished answer fails, so that no client waits for ever.
  static std::shared_ptr<Exchange> lend(const std::shared_ptr<Outbox>& outbox);

  const HttpRequest& request() const override { return request_; }
  void respond(HttpResponse response) override;
  void start_stream(std::string ping) override;
  void send(std::string bytes) override;
  void end_stream() override;
  void note(std::string_view words) override;
  bool is_gone() const override { return is_gone_.load(std::memory_order_relaxed); }

  // Frees the body, once the route has returned. Up to `still_counted` of its bytes stand for what was made of it.
  void release_body(size_t still_counted);

  Contents take();
  std::string take_note();
  // Nothing more will be taken.
  void close(bool is_client_gone);

 private:
  bool is_at(Stage stage) const { return wake_ && contents_.stage == stage; }
  bool is_unfinished();
  void advance(Stage stage);

  HttpRequest request_;
  Share body_share_;
  const size_t max_unsent_;
  std::atomic<bool> is_gone_ = false;

  std::mutex mutex_;
  std::function<void(Urgency)> wake_;  // empty once closed
  bool has_woken_ = false;             // since the last `take`
  Contents contents_;
  std::string note_;
};

}  // namespace hunch::server

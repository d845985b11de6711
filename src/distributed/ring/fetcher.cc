#include "distributed/ring/fetcher.h"

#include <deque>
#include <limits>
#include <mutex>

#include "base/error.h"
#include "base/stopwatch.h"
#include "distributed/ring/identity.h"
#include "distributed/ring/link_waiter.h"
#include "distributed/ring/wire.h"

namespace hunch::ring {

// What has arrived on the stream. The network's thread writes it.
struct Fetcher::Inbox : LinkWaiter {
  // Heartbeats and keepalive pings wait in the same queues as deliveries, and are given 4 s and 10 s.
  static constexpr double kLongestQueueMs = 500;

  void take(wire::Delivery delivery) {
    const std::lock_guard lock(mutex);
    if (unanswered.empty()) fail(ErrorKind::invalid_argument, "a malformed message: a delivery that nobody asked for");
    const double trip_ms = unanswered.front().milliseconds();
    unanswered.pop_front();
    least_trip_ms = std::min(least_trip_ms, trip_ms);
    most_open = trip_ms < least_trip_ms + kLongestQueueMs ? std::min(most_open + 1, kMaxOpenRequests)
                                                          : std::max<size_t>(most_open - 1, 1);
    deliveries.push_back(std::move(delivery));
    changed.notify_all();
  }

  std::deque<Stopwatch> unanswered;  // since each request
  std::deque<wire::Delivery> deliveries;
  size_t most_open = 1;  // requests whose deliveries have not been taken
  double least_trip_ms = std::numeric_limits<double>::max();
};

Fetcher::Fetcher(std::unique_ptr<Link> link) : inbox_(std::make_shared<Inbox>()), link_(std::move(link)) {
  link_->start({.on_message = [inbox = inbox_](const std::string& message) { inbox->take(read_delivery(message)); },
                .on_close =
                    [inbox = inbox_](const Error& cause) {
                      inbox->end({cause.kind(), fmt::format("its link for layers failed: {}", cause.what())});
                    }});
}

void Fetcher::list(std::span<const uint32_t> indices, double timeout_ms, const std::function<void(Piece)>& on_piece) {
  size_t asked = 0, answered = 0;
  const auto next_request = [&]() -> std::optional<wire::Request> {
    if (asked == indices.size()) return std::nullopt;
    wire::Request request;
    request.set_piece(indices[asked++]);
    return request;
  };
  exchange(next_request, timeout_ms, [&](const wire::Delivery& delivery) {
    // The digest becomes a file's name.
    if (!is_hexadecimal(delivery.digest(), kDigestDigits) || delivery.size() == 0 || delivery.size() > kPieceBytes)
      fail(ErrorKind::invalid_argument, "a malformed message: a piece without a valid digest and size");
    on_piece({indices[answered++], delivery.size(), delivery.digest()});
  });
}

void Fetcher::fetch(std::span<const Piece> pieces, double timeout_ms,
                    const std::function<void(const Piece&, std::string_view)>& on_bytes) {
  struct Place {
    std::span<const Piece> rest;
    uint32_t offset = 0;

    uint32_t bytes() const { return std::min(kDeliveryBytes, rest.front().size - offset); }
    void advance() {
      offset += bytes();
      if (offset == rest.front().size) *this = {rest.subspan(1)};
    }
  };
  Place asked{pieces}, answered{pieces};
  const auto next_request = [&]() -> std::optional<wire::Request> {
    if (asked.rest.empty()) return std::nullopt;
    wire::Request request;
    request.set_piece(asked.rest.front().index);
    request.set_offset(asked.offset);
    asked.advance();
    return request;
  };
  {
    // Digests are short, so the number that a slow link carried says nothing about bytes.
    const std::lock_guard lock(inbox_->mutex);
    inbox_->most_open = 1;
  }
  exchange(next_request, timeout_ms, [&](const wire::Delivery& delivery) {
    if (delivery.bytes().size() != answered.bytes()) {
      fail(ErrorKind::invalid_argument, "a malformed message: {} bytes of a piece where {} were due",
           delivery.bytes().size(), answered.bytes());
    }
    on_bytes(answered.rest.front(), delivery.bytes());
    answered.advance();
  });
}

void Fetcher::exchange(const std::function<std::optional<wire::Request>()>& next_request, double timeout_ms,
                       const std::function<void(const wire::Delivery&)>& on_delivery) try {
  for (size_t open = 0;; --open) {
    std::unique_lock lock(inbox_->mutex);
    for (; open < inbox_->most_open; ++open) {
      std::optional<wire::Request> request = next_request();
      if (!request) break;
      request->set_receipt(receipt_);
      inbox_->unanswered.emplace_back();
      link_->send(request->SerializeAsString());
    }
    if (open == 0) return;
    inbox_->changed.wait_for(lock, std::chrono::duration<double, std::milli>(timeout_ms),
                             [&] { return inbox_->fault || !inbox_->deliveries.empty(); });
    if (inbox_->deliveries.empty()) {
      throw inbox_->fault.value_or(
          Error(ErrorKind::network, fmt::format("it has been sent nothing for {:g} s", timeout_ms / 1000)));
    }
    const wire::Delivery delivery = std::move(inbox_->deliveries.front());
    inbox_->deliveries.pop_front();
    lock.unlock();
    receipt_ = delivery.receipt();
    on_delivery(delivery);
  }
} catch (const Error& cause) {
  close(cause);  // or a later call would take this one's deliveries
  const std::lock_guard lock(inbox_->mutex);
  inbox_->deliveries.clear();
  throw;
}

void Fetcher::close(const Error& cause) {
  link_->close(cause);
  inbox_->end(cause);
}

}  // namespace hunch::ring

#pragma once

#include <stage.pb.h>

#include <functional>
#include <memory>
#include <optional>

#include "distributed/ring/link.h"
#include "distributed/ring/pieces.h"

namespace hunch::ring {

// A stage's end of the supply stream: asks the coordinator for pieces, with as many requests in flight as the link
// carries without a long queue. For one thread at a time, but any thread may call `close`.
class Fetcher {
 public:
  explicit Fetcher(std::unique_ptr<Link> link);

  // Both answer in order. They throw if the link fails, or is silent for `timeout_ms`, and any exception closes it.
  void list(std::span<const uint32_t> indices, double timeout_ms, const std::function<void(Piece)>& on_piece);
  // `on_bytes` hears each part of each piece. Only their sizes have been checked.
  void fetch(std::span<const Piece> pieces, double timeout_ms,
             const std::function<void(const Piece&, std::string_view bytes)>& on_bytes);
  void close(const Error& cause);

 private:
  struct Inbox;

  // Sends what `next_request` gives until that is nothing, and hands on the deliveries.
  void exchange(const std::function<std::optional<wire::Request>()>& next_request, double timeout_ms,
                const std::function<void(const wire::Delivery&)>& on_delivery);

  std::shared_ptr<Inbox> inbox_;
  std::unique_ptr<Link> link_;
  uint64_t receipt_ = 0;  // of the last delivery that was taken
};

}  // namespace hunch::ring

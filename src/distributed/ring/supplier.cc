#include "distributed/ring/supplier.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <random>

#include "base/error.h"
#include "distributed/ring/wire.h"

namespace hunch::ring {

// What has arrived on the stream. The network's thread writes it.
struct Supplier::Inbox {
  void take(wire::Request request) {
    const std::lock_guard lock(mutex);
    if (const auto seen = std::ranges::find(unconfirmed, request.receipt()); seen != unconfirmed.end())
      unconfirmed.erase(unconfirmed.begin(), seen + 1);
    // A receipt cannot be guessed, so a stage that asks without reading cannot fill this machine's memory.
    if (requests.size() + unconfirmed.size() >= kMaxOpenRequests)
      fail(ErrorKind::invalid_argument, "more than {} requests for pieces are open", kMaxOpenRequests);
    requests.push_back(std::move(request));
    changed.notify_all();
  }

  void close() {
    const std::lock_guard lock(mutex);
    is_closed = true;
    changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<wire::Request> requests;
  std::deque<uint64_t> unconfirmed;  // the receipts of deliveries that the stage has not shown to have read
  bool is_closed = false;
  std::optional<Error> read_error;
};

Supplier::Supplier(std::unique_ptr<Link> link, PieceSource& source, std::function<void(uint32_t)> on_sent)
    : source_(source), on_sent_(std::move(on_sent)), inbox_(std::make_shared<Inbox>()), link_(std::move(link)) {
  link_->start({.on_message = [inbox = inbox_](const std::string& message) { inbox->take(read_request(message)); },
                .on_close = [inbox = inbox_](const Error&) { inbox->close(); }});
  thread_ = std::thread([this] { serve(); });
}

Supplier::~Supplier() {
  inbox_->close();
  thread_.join();
}

std::optional<Error> Supplier::read_error() const {
  const std::lock_guard lock(inbox_->mutex);
  return inbox_->read_error;
}

// The stage notices a closed stream, and ends its session.
void Supplier::serve() {
  std::random_device random;
  while (true) {
    wire::Delivery delivery;
    delivery.set_receipt(uint64_t{random()} << 32 | random());
    std::unique_lock lock(inbox_->mutex);
    inbox_->changed.wait(lock, [&] { return inbox_->is_closed || !inbox_->requests.empty(); });
    if (inbox_->is_closed) return;
    const wire::Request request = std::move(inbox_->requests.front());
    inbox_->requests.pop_front();
    inbox_->unconfirmed.push_back(delivery.receipt());
    lock.unlock();

    const uint32_t size = request.piece() < source_.count() ? source_.size_of(request.piece()) : 0;
    if (request.offset() >= size)
      return link_->close({ErrorKind::invalid_argument, "a malformed message: a request past the model's end"});
    try {
      if (request.has_offset()) {
        std::string& bytes = *delivery.mutable_bytes();
        bytes.resize(std::min(kDeliveryBytes, size - request.offset()));
        source_.read(request.piece(), request.offset(), std::as_writable_bytes(std::span(bytes)));
        if (request.offset() + bytes.size() == size) on_sent_(request.piece());
      } else {
        delivery.set_size(size);
        delivery.set_digest(source_.digest_of(request.piece()));
      }
      link_->send(delivery.SerializeAsString());
    } catch (const std::exception& cause) {
      const auto* known = dynamic_cast<const Error*>(&cause);
      const Error error = known != nullptr ? *known : Error(ErrorKind::io, "out of memory");
      lock.lock();
      inbox_->read_error = error;
      lock.unlock();
      return link_->close(error);
    }
  }
}

}  // namespace hunch::ring

#include "cli/commands/bench/slow_link.h"

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <deque>
#include <random>
#include <thread>
#include <utility>
// After <utility>, which Asio uses without including.
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>

namespace hunch::cli {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using Clock = std::chrono::steady_clock;
using Failure = const boost::system::error_code&;

Clock::duration lasting(double milliseconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double, std::milli>(milliseconds));
}

// One direction of one connection. It lives as long as it has a read or a write under way. The senders' own flow
// control bounds its queue.
class Relay : public std::enable_shared_from_this<Relay> {
 public:
  Relay(std::shared_ptr<tcp::socket> from, std::shared_ptr<tcp::socket> to, const LinkShape& shape)
      : from_(std::move(from)), to_(std::move(to)), shape_(shape), timer_(to_->get_executor()) {}

  void read() {
    from_->async_read_some(asio::buffer(buffer_), [self = shared_from_this()](Failure failure, size_t size) {
      self->hold({self->buffer_.data(), failure ? 0 : size});
      if (!failure) self->read();
    });
  }

 private:
  struct Piece {
    Clock::time_point due;
    std::string bytes;  // none for the end
  };

  void hold(std::string bytes) {
    const double bits = 8.0 * static_cast<double>(bytes.size());
    sent_ = std::max(sent_, Clock::now()) + lasting(shape_.megabits ? bits / (*shape_.megabits * 1e3) : 0);
    const double jitter = shape_.jitter * std::uniform_real_distribution<>()(random_);
    queue_.push_back({sent_ + lasting(shape_.delay + jitter), std::move(bytes)});
    if (queue_.size() == 1) write_when_due();
  }

  void write_when_due() {
    timer_.expires_at(queue_.front().due);
    timer_.async_wait([self = shared_from_this()](Failure /*failure*/) { self->write(); });
  }

  void write() {
    if (queue_.front().bytes.empty()) return end();
    asio::async_write(*to_, asio::buffer(queue_.front().bytes),
                      [self = shared_from_this()](Failure failure, size_t /*size*/) {
                        if (failure) return self->end();
                        self->queue_.pop_front();
                        if (!self->queue_.empty()) self->write_when_due();
                      });
  }

  void end() {
    boost::system::error_code ignored;
    from_->shutdown(tcp::socket::shutdown_receive, ignored);
    to_->shutdown(tcp::socket::shutdown_send, ignored);
  }

  std::shared_ptr<tcp::socket> from_;
  std::shared_ptr<tcp::socket> to_;
  LinkShape shape_;
  asio::steady_timer timer_;
  std::array<char, 64 << 10> buffer_{};
  std::deque<Piece> queue_;
  Clock::time_point sent_;  // when the last bit so far has left
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace

struct SlowLink::Impl {
  void accept() {
    acceptor.async_accept([this](Failure failure, tcp::socket accepted) {
      if (failure) return;
      const auto client = std::make_shared<tcp::socket>(std::move(accepted));
      const auto server = std::make_shared<tcp::socket>(context);
      boost::system::error_code refused;
      server->connect(target, refused);
      if (!refused) {
        for (const auto& socket : {client, server}) socket->set_option(tcp::no_delay(true), refused);
        std::make_shared<Relay>(client, server, shape)->read();
        std::make_shared<Relay>(server, client, shape)->read();
      }
      accept();
    });
  }

  tcp::endpoint target;
  LinkShape shape;
  asio::io_context context{1};
  tcp::acceptor acceptor{context, {asio::ip::address_v4::loopback(), 0}};
  std::thread thread;
};

SlowLink::SlowLink(const std::string& target, const LinkShape& shape) : impl_(std::make_unique<Impl>()) {
  const auto port = static_cast<uint16_t>(std::stoi(target.substr(target.rfind(':') + 1)));
  impl_->target = {asio::ip::address_v4::loopback(), port};
  impl_->shape = shape;
  impl_->accept();
  impl_->thread = std::thread([this] { impl_->context.run(); });
}

SlowLink::~SlowLink() {
  impl_->context.stop();
  impl_->thread.join();
}

std::string SlowLink::address() const { return fmt::format("127.0.0.1:{}", impl_->acceptor.local_endpoint().port()); }

}  // namespace hunch::cli

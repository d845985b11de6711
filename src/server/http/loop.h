#pragma once

// Only for transport.cc, since Boost compiles slowly.

// Handlers pass between threads under mutexes, so Asio's fences add nothing, and ThreadSanitizer cannot follow them.
#define BOOST_ASIO_DISABLE_FENCED_BLOCK

// This configures Boost too, so it comes first.
// clang-format off
#include "server/http/request_reader.h"
// clang-format on

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include <list>
#include <unordered_set>

#include "server/http/outbox.h"
#include "server/http/share.h"
#include "server/http/transport.h"
#include "server/http/workers.h"

namespace hunch::server {

namespace asio = boost::asio;
using Clock = std::chrono::steady_clock;
using ErrorCode = boost::system::error_code;

// Naming the executor spares the compiler Asio's polymorphic one.
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<asio::ip::tcp, Executor>;
using Acceptor = asio::basic_socket_acceptor<asio::ip::tcp, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;

inline constexpr Clock::time_point kNever = Clock::time_point::max();

inline Total new_total() { return std::make_shared<std::atomic<size_t>>(0); }

// The I/O thread, and what its connections share.
class Transport::Loop {
 public:
  Loop(const std::vector<std::string>& addresses, int wanted_port, const HttpLimits& wanted_limits, Handler& given);
  ~Loop();

  // Has the connection look into its outbox. Any thread may call it.
  void wake(const std::weak_ptr<Connection>& connection, Outbox::Urgency urgency) noexcept;
  // Refuses the largest unfinished upload if it has more bytes than these, so that slow ones cannot keep small requests
  // out. Returns whether it did.
  bool refuse_upload_above(size_t bytes);
  // As Transport::refuse_unanswered. Any thread may call it.
  void refuse_unanswered();
  void forget(const std::shared_ptr<Connection>& connection) { connections_.erase(connection); }

  const HttpLimits limits;
  Handler& handler;
  std::string address;
  int port;
  const Total open_requests = new_total();
  const Total routed_requests = new_total();
  Workers workers;

 private:
  struct Door {
    Acceptor acceptor;
    Timer pause;
  };

  ErrorCode listen(const std::string& numeric);
  void accept(Door& door);
  void accept_after(Door& door, Clock::duration pause);
  bool evict_idlest();
  void flush_gathered();
  void run();

  asio::io_context io_{1};
  std::list<Door> doors_;
  std::unordered_set<std::shared_ptr<Connection>> connections_;

  std::mutex gather_mutex_;  // of these two
  Timer gather_timer_{io_};
  std::vector<std::weak_ptr<Connection>> gathered_;

  std::thread thread_;
};

}  // namespace hunch::server

#include "server/http/transport.h"

#include <algorithm>
#include <new>

#include "base/expect.h"
#include "base/os/files.h"
#include "base/os/network.h"
#include "server/http/address.h"
#include "server/http/connection.h"

namespace hunch::server {
namespace {

// A pass gives several tokens to each of several clients. After this wait they cost one wake-up, and one write each.
constexpr auto kGatherTime = std::chrono::milliseconds(1);
constexpr auto kAcceptPause = std::chrono::milliseconds(100);  // after an error, which may last
constexpr int kSpareDescriptors = 64;                          // for the rest of the program

// Raises the limit on open files as far as the connections need, and then fits them to it.
HttpLimits within_file_limit(HttpLimits limits) {
  const int allowed = os::allow_open_files(limits.connections + kSpareDescriptors);
  limits.connections = std::min(limits.connections, std::max(allowed - kSpareDescriptors, allowed / 2));
  return limits;
}

}  // namespace

Transport::Loop::Loop(const std::vector<std::string>& addresses, int wanted_port, const HttpLimits& wanted_limits,
                      Handler& given)
    : limits(within_file_limit(wanted_limits)),
      handler(given),
      port(wanted_port),
      workers(limits.workers, limits.worker_queue) {
  expect_within("--port", port, 0, 65535);
  int retries = 16;
  for (auto next = addresses.begin(); next != addresses.end();) {
    const std::string& numeric = *next++;
    const ErrorCode error = listen(numeric);
    // The port that the system picked for one address may be taken on another.
    if (error == asio::error::address_in_use && wanted_port == 0 && retries-- > 0) {
      doors_.clear();
      port = 0;
      next = addresses.begin();
      continue;
    }
    // "localhost" may name ::1 on a machine without IPv6.
    const bool is_absent =
        error == asio::error::address_family_not_supported || error == boost::system::errc::address_not_available;
    if (error && (!is_absent || (doors_.empty() && numeric == addresses.back())))
      fail(ErrorKind::io, "cannot listen on {}: {}; choose another {}", with_port(numeric, port), error.message(),
           is_absent ? "--host" : "--port");
  }
  for (Door& door : doors_) accept(door);
  thread_ = std::thread([this] { run(); });
}

Transport::Loop::~Loop() {
  io_.stop();
  thread_.join();
  // This closes every outbox, so that no route or engine calls `wake` afterwards.
  for (const auto& connection : std::exchange(connections_, {})) {
    try {
      connection->close();
    } catch (...) {
      // Only the report to the handler is lost.
    }
  }
}

ErrorCode Transport::Loop::listen(const std::string& numeric) try {
  const asio::ip::tcp::endpoint endpoint(asio::ip::make_address(numeric), port);
  Acceptor acceptor(io_, endpoint.protocol());
  os::prepare_to_listen(acceptor.native_handle());
  if (endpoint.address().is_v6()) acceptor.set_option(asio::ip::v6_only(false));  // "::" takes IPv4 too.
  acceptor.bind(endpoint);
  acceptor.listen();
  port = acceptor.local_endpoint().port();
  if (doors_.empty()) address = numeric;
  doors_.push_back({std::move(acceptor), Timer(io_)});
  return {};
} catch (const boost::system::system_error& error) {
  return error.code();
}

void Transport::Loop::accept(Door& door) {
  door.acceptor.async_accept([this, &door](ErrorCode error, Socket socket) {
    if (!error) {
      accept(door);
      if (connections_.size() >= limits.connections) evict_idlest();
      (*connections_.insert(std::make_shared<Connection>(*this, std::move(socket))).first)->start();
    } else if (error == asio::error::no_descriptors) {
      // This error comes even when nobody waits, and then nobody should be evicted.
      door.acceptor.async_wait(Acceptor::wait_read, [this, &door](ErrorCode /*never*/) {
        accept_after(door, evict_idlest() ? Clock::duration() : kAcceptPause);
      });
    } else {
      accept_after(door, kAcceptPause);
    }
  });
}

void Transport::Loop::accept_after(Door& door, Clock::duration pause) {
  door.pause.expires_after(pause);
  door.pause.async_wait([this, &door](ErrorCode /*never*/) { accept(door); });
}

bool Transport::Loop::evict_idlest() {
  const auto found =
      std::ranges::min_element(connections_, {}, [](const auto& connection) { return connection->idle_since(); });
  if (found == connections_.end() || (*found)->idle_since() == kNever) return false;
  std::shared_ptr(*found)->evict();  // The copy keeps it alive as it leaves the set.
  return true;
}

bool Transport::Loop::refuse_upload_above(size_t bytes) {
  const auto largest =
      *std::ranges::max_element(connections_, {}, [](const auto& connection) { return connection->uploaded_bytes(); });
  if (largest->uploaded_bytes() <= bytes) return false;
  largest->refuse(Refusal::from(std::bad_alloc()));
  return true;
}

void Transport::Loop::refuse_unanswered() {
  asio::post(io_, [this] {
    for (const auto& connection : std::vector(connections_.begin(), connections_.end()))
      connection->refuse_if_unanswered(Refusal::shutdown());
  });
}

void Transport::Loop::wake(const std::weak_ptr<Connection>& connection, Outbox::Urgency urgency) noexcept try {
  if (urgency == Outbox::Urgency::now) {
    return asio::post(io_, [connection] {
      if (const auto alive = connection.lock()) alive->wake();
    });
  }
  const std::lock_guard lock(gather_mutex_);
  if (gathered_.empty()) {
    gather_timer_.expires_after(kGatherTime);
    gather_timer_.async_wait([this](ErrorCode /*never*/) { flush_gathered(); });
  }
  gathered_.push_back(connection);
} catch (const std::exception&) {
  // There was no memory for it. The connection also looks into its outbox whenever a ping is due.
}

void Transport::Loop::flush_gathered() {
  std::unique_lock lock(gather_mutex_);
  const auto gathered = std::exchange(gathered_, {});
  lock.unlock();
  for (const auto& connection : gathered)
    if (const auto alive = connection.lock()) alive->wake();
}

void Transport::Loop::run() {
  while (!io_.stopped()) {
    try {
      io_.run();
    } catch (const std::exception&) {
      // A new connection found no memory, and is lost. The others go on.
    }
  }
}

Transport::Transport(const std::vector<std::string>& addresses, int port, const HttpLimits& limits, Handler& handler)
    : loop_(std::make_unique<Loop>(addresses, port, limits, handler)) {}

Transport::~Transport() = default;

const std::string& Transport::address() const { return loop_->address; }
int Transport::port() const { return loop_->port; }
bool Transport::is_idle() const { return *loop_->open_requests == 0; }
void Transport::refuse_unanswered() { loop_->refuse_unanswered(); }

}  // namespace hunch::server

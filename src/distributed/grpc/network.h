#pragma once

#include <memory>
#include <string>
#include <utility>

#include "distributed/ring/identity.h"
#include "distributed/ring/link.h"

// The ring's links as gRPC streams. A network and a listener each have one thread, and must outlive the use of their
// links. Making either turns gRPC's own log off for the whole process.
//
// The two functions are defined twice: in network.cc, and in module_loader.cc, which loads network.cc as a module and
// throws if it cannot. They are hidden, so that the dynamic linker never takes one definition for the other.
namespace hunch::ring {

// In grpc.health.v1, this service is SERVING once layers are loaded. The unnamed one is SERVING while the stage
// listens.
inline constexpr const char* kServiceName = "hunch.ring.Stage";

// The channel arguments by which either end finds a silent host or link within 15 s.
inline constexpr std::pair<const char*, int> kKeepalive[] = {
    {"grpc.keepalive_time_ms", 5000},
    {"grpc.keepalive_timeout_ms", 10'000},
    {"grpc.http2.ping_timeout_ms", 10'000},  // Newer gRPC waits this long for a ping's answer, by default a minute.
    {"grpc.keepalive_permit_without_calls", 1},
    {"grpc.http2.max_pings_without_data", 0}};

[[gnu::visibility("hidden")]] std::unique_ptr<Network> make_grpc_network(size_t max_message_bytes);

class Listener {
 public:
  // Closes every link that it accepted. No handler runs afterwards.
  virtual ~Listener() = default;
  virtual int port() const = 0;
  virtual void set_loaded(bool is_loaded) = 0;
};

// With an identity it speaks only TLS. Throws if it cannot listen there.
[[gnu::visibility("hidden")]] std::unique_ptr<Listener> listen_with_grpc(const std::string& address,
                                                                         const Identity* identity,
                                                                         size_t max_message_bytes, Acceptor acceptor);

}  // namespace hunch::ring

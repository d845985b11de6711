#pragma once

#include <memory>
#include <string>

#include "ring/identity.h"
#include "ring/link.h"

// Links as gRPC streams. The network and the listener each have one thread, and outlive their links' use.
// Making either turns gRPC's own log off for the whole process.
namespace hunch::ring {

// The service in grpc.health.v1 that is SERVING once layers are loaded. The unnamed one is, while the stage listens.
inline constexpr const char* kServiceName = "hunch.ring.Stage";

std::unique_ptr<Network> make_grpc_network(size_t max_message_bytes);

class Listener {
 public:
  // Closes every link that it accepted. No handler runs afterwards.
  virtual ~Listener() = default;
  virtual int port() const = 0;
  virtual void set_loaded(bool is_loaded) = 0;
};

// With an identity it speaks only TLS. Throws if it cannot listen there.
std::unique_ptr<Listener> listen_with_grpc(const std::string& address, const Identity* identity,
                                           size_t max_message_bytes, Acceptor acceptor);

}  // namespace hunch::ring

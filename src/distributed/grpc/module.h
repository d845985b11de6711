#pragma once

#include "distributed/grpc/network.h"

namespace hunch::ring {

// The interface of hunch-grpc.so (base/modules.h). gRPC brings dozens of shared libraries, which only stages need.
struct GrpcModule {
  decltype(&make_grpc_network) make_network;
  decltype(&listen_with_grpc) listen;
};

}  // namespace hunch::ring

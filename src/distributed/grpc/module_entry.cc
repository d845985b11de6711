#include <string_view>

#include "distributed/grpc/module.h"

extern "C" const void* hunch_grpc_module(const char* version) {
  static constexpr hunch::ring::GrpcModule kModule{hunch::ring::make_grpc_network, hunch::ring::listen_with_grpc};
  return std::string_view(version) == HUNCH_MODULE_VERSION ? &kModule : nullptr;
}

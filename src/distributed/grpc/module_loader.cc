// Defines the functions of network.h by calling those of hunch-grpc.so.

#include "base/error.h"
#include "base/modules.h"
#include "distributed/grpc/module.h"

namespace hunch::ring {
namespace {

const GrpcModule& load_grpc_module() {
  if (const void* found = load_module("grpc")) return *static_cast<const GrpcModule*>(found);
  std::string searched;
  for (const std::filesystem::path& folder : module_folders())
    searched += (searched.empty() ? "" : " or ") + folder.string();
  fail(ErrorKind::unsupported, "stages need hunch-grpc.so, which is built with hunch, and it is not in {}", searched);
}

const GrpcModule& grpc_module() {
  static const GrpcModule& module = load_grpc_module();
  return module;
}

}  // namespace

std::unique_ptr<Network> make_grpc_network(size_t max_message_bytes) {
  return grpc_module().make_network(max_message_bytes);
}

std::unique_ptr<Listener> listen_with_grpc(const std::string& address, const Identity* identity,
                                           size_t max_message_bytes, Acceptor acceptor) {
  return grpc_module().listen(address, identity, max_message_bytes, std::move(acceptor));
}

}  // namespace hunch::ring

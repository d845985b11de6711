// Built in place of all that needs gRPC and Protocol Buffers, when HUNCH_STAGES is off.

#include "base/error.h"
#include "distributed/grpc/network.h"
#include "distributed/ring/ring.h"
#include "hunch/stages.h"

namespace hunch {
namespace {

[[noreturn]] void refuse_stages() {
  fail(ErrorKind::unsupported,
       "stages need gRPC, which this build of hunch lacks; on Windows, use the Linux one in WSL");
}

}  // namespace

std::unique_ptr<ring::Network> ring::make_grpc_network(size_t) { refuse_stages(); }
std::unique_ptr<ring::Ring> ring::form_ring(Layers&, Network&, const StageOptions&, int, const Timeouts&) {
  refuse_stages();
}

struct StageServer::Impl {};

StageServer::StageServer(const Model&, const EngineOptions&, const StageServerOptions&) { refuse_stages(); }
StageServer::StageServer(const EngineOptions&, const StageServerOptions&) { refuse_stages(); }
StageServer::StageServer(StageServer&&) noexcept = default;
StageServer& StageServer::operator=(StageServer&&) noexcept = default;
StageServer::~StageServer() = default;

const std::string& StageServer::address() const { refuse_stages(); }
const std::string& StageServer::join_string() const { refuse_stages(); }

}  // namespace hunch

#include "base/error.h"
#include "base/size_text.h"
#include "base/system.h"
#include "distributed/grpc/network.h"
#include "distributed/ring/join.h"
#include "distributed/ring/wire_limits.h"
#include "distributed/ring/worker.h"
#include "hunch/stages.h"
#include "runtime/model_layers.h"
#include "runtime/received_layers.h"

namespace hunch {
namespace {

using ring::HostPort;

HostPort place_of(std::string_view option, const std::string& text, std::optional<int> default_port) {
  const std::optional<HostPort> place = HostPort::parse(text, default_port);
  if (!place) fail(ErrorKind::invalid_argument, "{} takes HOST:PORT, such as 10.0.0.2:7070, not '{}'", option, text);
  return *place;
}

// Its port is 0 where it is the one that the stage gets.
HostPort advertised(const StageServerOptions& options, const HostPort& listen) {
  if (!options.advertise.empty()) return place_of("`advertise`", options.advertise, 0);
  if (listen.host != "0.0.0.0" && listen.host != "::") return {listen.host, 0};
  return {os::outward_address().value_or("127.0.0.1"), 0};
}

std::optional<ring::Identity> identity_for(const StageServerOptions& options, bool is_on_loopback) {
  if (is_on_loopback && !options.is_secure) return std::nullopt;
  const std::filesystem::path& file = options.identity_file;
  if (file.empty()) return ring::Identity::generate();
  return ring::Identity::load_or_create(file);
}

// A stage runs no drafters, and its context is the coordinator's. It remembers no hashes, since they would vouch for a
// copy that a disk has damaged since.
EngineOptions options_for_stage(const EngineOptions& options) {
  return {.threads = options.threads,
          .isa = options.isa,
          .device = options.device,
          .key_cache = options.key_cache,
          .value_cache = options.value_cache,
          .checks_memory = options.checks_memory,
          .memory_budget = options.memory_budget,
          .tuning_folder = options.tuning_folder};
}

std::unique_ptr<ring::Layers> layers_to_receive(const EngineOptions& engine, const StageServerOptions& options) {
  constexpr uint64_t kUsualBytes = uint64_t{32} << 30;  // a few models' shares, on a machine of 8 or 16 GB
  if (options.layers_folder.empty())
    fail(ErrorKind::invalid_argument, "a stage without a model needs a `layers_folder`");
  // By default, the folder is never what limits a machine's share. Memory may be short just now, which must not cost
  // the layers of earlier runs.
  const uint64_t memory =
      std::max(engine.memory_budget.value_or(os::available_memory().value_or(0)), engine.device.memory.value_or(0));
  const uint64_t held = PieceFolder(options.layers_folder, 0).used();
  const uint64_t bytes = options.layers_folder_bytes.value_or(std::max({kUsualBytes, memory, held}));
  auto layers = std::make_unique<ReceivedLayers>(options_for_stage(engine), options.layers_folder, bytes);
  if (options.log) {
    options.log(fmt::format("The coordinator will send the layers. Up to {} of them are kept in {}", size_text(bytes),
                            options.layers_folder.string()));
  }
  return layers;
}

}  // namespace

struct StageServer::Impl {
  // `model` may be null.
  Impl(const Model* model, const EngineOptions& engine, const StageServerOptions& options)
      : listen(place_of("`listen`", options.listen, std::nullopt)),
        named(advertised(options, listen)),
        identity(identity_for(options, listen.is_loopback() && named.is_loopback())),
        layers(model != nullptr ? std::make_unique<ModelLayers>(*model, options_for_stage(engine))
                                : layers_to_receive(engine, options)),
        max_message_bytes(model != nullptr ? ring::max_transported_bytes(layers->facts().width)
                                           : ring::max_message_bytes(ring::kMaxReceiverWidth)),
        network(ring::make_grpc_network(max_message_bytes)),
        worker(*layers, *network,
               {.secret = identity ? identity->secret : "", .log = options.log, .on_loaded = [this](bool is_loaded) {
                  const std::lock_guard lock(listener_mutex);
                  listener->set_loaded(is_loaded);
                }}) {
    const std::lock_guard lock(listener_mutex);
    listener = ring::listen_with_grpc(listen.text(), identity ? &*identity : nullptr, max_message_bytes,
                                      std::bind_front(&ring::Worker::accept, &worker));
    listen.port = listener->port();
    if (named.port == 0) named.port = listen.port;
    address = listen.text();
    join_string = identity
                      ? ring::Join{{named.text(), ring::fingerprint_of(identity->certificate)}, identity->secret}.text()
                      : named.text();
  }

  ~Impl() { worker.stop(); }  // it uses the listener, whose handlers use it

  HostPort listen;
  HostPort named;  // in the join string
  std::optional<ring::Identity> identity;
  std::unique_ptr<ring::Layers> layers;
  size_t max_message_bytes;
  std::unique_ptr<ring::Network> network;
  ring::Worker worker;
  std::mutex listener_mutex;  // a coordinator may call before `listener` is set
  std::unique_ptr<ring::Listener> listener;
  std::string address;
  std::string join_string;
};

StageServer::StageServer(const Model& model, const EngineOptions& engine, const StageServerOptions& options)
    : impl_(std::make_unique<Impl>(&model, engine, options)) {}
StageServer::StageServer(const EngineOptions& engine, const StageServerOptions& options)
    : impl_(std::make_unique<Impl>(nullptr, engine, options)) {
  // Last, so that a start that fails removes nothing.
  if (options.layers_folder_bytes) PieceFolder(options.layers_folder, *options.layers_folder_bytes).make_room(0, {});
}
StageServer::StageServer(StageServer&&) noexcept = default;
StageServer& StageServer::operator=(StageServer&&) noexcept = default;
StageServer::~StageServer() = default;

const std::string& StageServer::address() const { return impl_->address; }
const std::string& StageServer::join_string() const { return impl_->join_string; }

}  // namespace hunch

#include "distributed/grpc/network.h"

#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#if __has_include(<grpcpp/version_info.h>)
#include <grpcpp/version_info.h>
#endif

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "base/error.h"
#include "distributed/ring/wire_limits.h"

namespace hunch::ring {
namespace {

constexpr const char* kKeyHeader = "hunch-key-bin";
constexpr std::array<const char*, 5> kMethods = {"/hunch.ring.Stage/Control", "/hunch.ring.Stage/Work",
                                                 "/hunch.ring.Stage/Return", "/hunch.ring.Stage/Echo",
                                                 "/hunch.ring.Stage/Supply"};  // indexed by Call
// Far more than flow control allows in flight, so a queue gets this long only if the other end has stopped reading.
constexpr size_t kMaxQueuedMessages = 1 << 17;

// gRPC logs each failed handshake, so a stranger could flood the log. What matters reaches a link's handlers anyway.
void silence_grpc() {
#if GRPC_CPP_VERSION_MAJOR <= 1 && GRPC_CPP_VERSION_MINOR < 65  // later ones have no such hook
  gpr_set_log_function([](gpr_log_func_args* entry) {
    if (std::string_view(entry->message).starts_with("assertion failed"))  // gRPC is about to abort
      std::fprintf(stderr, "gRPC, %s:%d: %s\n", entry->file, entry->line, entry->message);
  });
#endif
}

grpc::Status status_of(const Error& error) {
  const ErrorKind kind = error.kind();
  return {kind == ErrorKind::network     ? grpc::UNAVAILABLE
          : kind == ErrorKind::not_found ? grpc::UNAUTHENTICATED
          : kind == ErrorKind::io        ? grpc::FAILED_PRECONDITION
                                         : grpc::INVALID_ARGUMENT,
          std::string(error.what()).substr(0, kMaxQuotedBytes)};
}

// Translates gRPC's own error messages into a user's words. A stage's messages are returned unchanged.
std::string plain_words(const std::string& text, bool uses_tls) {
  const auto mentions = [&](auto... parts) { return ((text.find(parts) != std::string::npos) || ...); };
  if (text.starts_with("DNS resolution failed")) return "its host name is not known";
  if (text.starts_with("failed to connect")) {
    if (mentions("Connection refused")) return "nothing listens there";
    if (mentions("No route to host", "unreachable")) return "its machine cannot be reached";
    if (!mentions("andshake", "Socket closed", "reset by peer", "http1.x"))
      return "cannot connect" + text.substr(std::min(text.rfind(':'), text.size()));
    return uses_tls ? "what listens there did not complete a TLS handshake"
                    : "what listens there hung up; a stage with TLS needs its whole join string";
  }
  if (text.starts_with("keepalive") || mentions("ping timeout")) return "it has stopped answering";
  const bool is_from_stage = text.starts_with("it");
  if (text.empty() || (!is_from_stage && mentions("Socket closed", "reset by peer", "Broken pipe", "RST_STREAM",
                                                  "GOAWAY", "Cancel", "CANCELLED", "recvmsg", "sendmsg")))
    return "the connection closed";
  return text;
}

Error error_of(const grpc::Status& status, bool uses_tls) {
  const std::string text = status.error_message().substr(0, kMaxQuotedBytes);
  switch (status.error_code()) {
    case grpc::UNAUTHENTICATED:
      return {ErrorKind::not_found, text};
    case grpc::FAILED_PRECONDITION:
      return {ErrorKind::io, text};
    case grpc::INVALID_ARGUMENT:
      return {ErrorKind::invalid_argument, text};
    case grpc::RESOURCE_EXHAUSTED:
      return {ErrorKind::invalid_argument, "an oversized message: " + text};
    case grpc::UNIMPLEMENTED:
      return {ErrorKind::invalid_argument, "what listens there is not a stage of this version of hunch"};
    default:
      return {ErrorKind::network, plain_words(text, uses_tls)};
  }
}

class Stream;

// A completion queue and its thread. gRPC's callback API is of no use here: in 1.51 its threads sleep for 100 ms
// after each idle second.
class CompletionLoop {
 public:
  explicit CompletionLoop(std::unique_ptr<grpc::CompletionQueue> queue)
      : queue_(std::move(queue)), thread_([this] { run(); }) {}
  ~CompletionLoop();

  grpc::CompletionQueue* queue() const { return queue_.get(); }

  // The tag for an operation, after which `action` runs with whether it succeeded.
  void* then(std::function<void(bool)> action) {
    const std::lock_guard lock(mutex_);
    ++open_tags_;
    return new std::function<void(bool)>(std::move(action));
  }

  void add(const std::shared_ptr<Stream>& stream) {
    const std::lock_guard lock(mutex_);
    std::erase_if(streams_, [](const auto& known) { return known.expired(); });
    streams_.push_back(stream);
  }

  void close_streams(const Error& cause);

 private:
  void run() {
    void* tag = nullptr;
    for (bool succeeded = false; queue_->Next(&tag, &succeeded);) {
      (*std::unique_ptr<std::function<void(bool)>>(static_cast<std::function<void(bool)>*>(tag)))(succeeded);
      const std::lock_guard lock(mutex_);
      if (--open_tags_ == 0) drained_.notify_all();
    }
  }

  std::unique_ptr<grpc::CompletionQueue> queue_;
  std::mutex mutex_;
  std::condition_variable drained_;
  int open_tags_ = 0;
  std::vector<std::weak_ptr<Stream>> streams_;
  std::thread thread_;
};

// What both ends of a call share. It lives until its link and its operations have ended, and starts none once closed.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  explicit Stream(CompletionLoop& loop) : loop_(loop) {}
  virtual ~Stream() = default;

  void start(Link::Handlers handlers) {
    const std::lock_guard lock(mutex_);
    if (is_closed_) return;
    handlers_ = std::make_shared<Link::Handlers>(std::move(handlers));
    begin();
  }

  void send(std::string message) {
    const std::lock_guard lock(mutex_);
    if (is_closed_) return;
    if (queued_.size() == kMaxQueuedMessages) return cancel();
    queued_.push_back(std::move(message));
    write_next();
  }

  // Returns the handlers, so that they are destroyed outside the lock.
  std::shared_ptr<Link::Handlers> close(const Error& cause) {
    const std::lock_guard lock(mutex_);
    if (std::exchange(is_closed_, true)) return nullptr;
    queued_.clear();
    end(cause);
    return std::move(handlers_);
  }

 protected:
  // All but `on_broken` are called under the lock.
  virtual void begin() = 0;
  virtual void read(grpc::ByteBuffer* buffer, void* tag) = 0;
  virtual void write(const grpc::ByteBuffer& buffer, void* tag) = 0;
  virtual void cancel() = 0;
  virtual void end(const Error& cause) = 0;
  virtual void on_written() {}
  virtual void on_broken() = 0;

  void* then(std::function<void(bool)> action) {
    return loop_.then([self = shared_from_this(), action = std::move(action)](bool succeeded) { action(succeeded); });
  }

  void report(const Error& cause) {
    if (const auto handlers = close(cause); handlers && handlers->on_close) handlers->on_close(cause);
  }

  void read_next() {
    read(&incoming_, then([this](bool succeeded) { succeeded ? deliver() : on_broken(); }));
  }

  // A stream takes one write at a time.
  void write_next() {
    if (is_writing_ || queued_.empty()) return;
    is_writing_ = true;
    auto* message = new std::string(std::move(queued_.front()));
    queued_.pop_front();
    const grpc::Slice slice(
        message->data(), message->size(), [](void* sent) { delete static_cast<std::string*>(sent); }, message);
    write(grpc::ByteBuffer(&slice, 1), then([this](bool succeeded) {
            const std::lock_guard lock(mutex_);
            is_writing_ = false;
            if (succeeded) write_next();  // otherwise the read fails too
            on_written();
          }));
  }

  std::mutex mutex_;
  bool is_closed_ = false;
  bool is_writing_ = false;

 private:
  void deliver() {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Link::Handlers> handlers = handlers_;
    lock.unlock();
    if (!handlers) return;
    try {
      handlers->on_message(take_incoming());
    } catch (const Error& error) {
      return report(error);
    } catch (const std::bad_alloc&) {
      return report({ErrorKind::io, "out of memory"});
    }
    lock.lock();
    if (!is_closed_) read_next();
    lock.unlock();
  }

  std::string take_incoming() {
    std::vector<grpc::Slice> slices;
    if (!incoming_.Dump(&slices).ok()) fail(ErrorKind::invalid_argument, "a malformed message: it cannot be read");
    std::string message;
    message.reserve(incoming_.Length());
    for (const grpc::Slice& slice : slices) message.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
    incoming_.Clear();
    return message;
  }

  CompletionLoop& loop_;
  std::shared_ptr<Link::Handlers> handlers_;
  std::deque<std::string> queued_;
  grpc::ByteBuffer incoming_;
};

void CompletionLoop::close_streams(const Error& cause) {
  std::unique_lock lock(mutex_);
  const std::vector<std::weak_ptr<Stream>> streams = streams_;
  lock.unlock();
  for (const auto& known : streams) {
    if (const auto stream = known.lock()) stream->close(cause);
  }
}

// No operation may start on a queue that is shut down.
CompletionLoop::~CompletionLoop() {
  close_streams({ErrorKind::network, "it is shutting down"});
  std::unique_lock lock(mutex_);
  drained_.wait(lock, [&] { return open_tags_ == 0; });
  lock.unlock();
  queue_->Shutdown();
  thread_.join();
}

class StreamLink final : public Link {
 public:
  explicit StreamLink(std::shared_ptr<Stream> stream) : stream_(std::move(stream)) {}
  ~StreamLink() override { stream_->close({ErrorKind::network, "it closed the connection"}); }

  void start(Handlers handlers) override { stream_->start(std::move(handlers)); }
  void send(std::string message) override { stream_->send(std::move(message)); }
  void close(const Error& cause) override { stream_->close(cause); }

 private:
  std::shared_ptr<Stream> stream_;
};

// Accepts one certificate, whoever signed it and whatever it names.
class FingerprintVerifier final : public grpc::experimental::ExternalCertificateVerifier {
 public:
  FingerprintVerifier(std::string fingerprint, std::shared_ptr<std::atomic<bool>> has_refused)
      : fingerprint_(std::move(fingerprint)), has_refused_(std::move(has_refused)) {}

  bool Verify(grpc::experimental::TlsCustomVerificationCheckRequest* request, std::function<void(grpc::Status)>,
              grpc::Status* status) override {
    const grpc::string_ref certificate = request->peer_cert();
    const bool matches = fingerprint_of({certificate.data(), certificate.size()}) == fingerprint_;
    *has_refused_ = !matches;
    *status = matches ? grpc::Status::OK : grpc::Status(grpc::UNAUTHENTICATED, "another certificate");
    return true;
  }
  void Cancel(grpc::experimental::TlsCustomVerificationCheckRequest*) override {}

 private:
  std::string fingerprint_;
  std::shared_ptr<std::atomic<bool>> has_refused_;
};

class DialledStream final : public Stream {
 public:
  DialledStream(CompletionLoop& loop, const Endpoint& endpoint, Call call, const std::string& key,
                size_t max_message_bytes)
      : Stream(loop), uses_tls_(!endpoint.fingerprint.empty()) {
    grpc::ChannelArguments arguments;
    for (const auto& [name, value] : kKeepalive) arguments.SetInt(name, value);
    // A connection of its own: a cancel must not queue behind rows, nor a new call inherit an old one's back-off.
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
    arguments.SetInt(GRPC_COMPRESSION_CHANNEL_ENABLED_ALGORITHMS_BITSET, 1 << GRPC_COMPRESS_NONE);
    arguments.SetMaxReceiveMessageSize(static_cast<int>(call == Call::answers ? max_message_bytes : kMaxControlBytes));
    arguments.SetMaxSendMessageSize(static_cast<int>(max_message_bytes));
    grpc::GenericStub stub(grpc::CreateCustomChannel("dns:///" + endpoint.address, credentials(endpoint), arguments));
    context_.AddMetadata(kKeyHeader, key);
    call_ = stub.PrepareCall(&context_, kMethods[static_cast<int>(call)], loop.queue());
  }

 private:
  std::shared_ptr<grpc::ChannelCredentials> credentials(const Endpoint& endpoint) const {
    namespace tls = grpc::experimental;
    if (endpoint.fingerprint.empty()) return grpc::InsecureChannelCredentials();
    // gRPC wants a root even though it is to check no chain. Given none, it would need the system's.
    static const std::string unused_root = Identity::generate().certificate;
    tls::TlsChannelCredentialsOptions options;
    options.set_certificate_provider(std::make_shared<tls::StaticDataCertificateProvider>(unused_root));
    options.watch_root_certs();
    options.set_verify_server_certs(false);
    options.set_check_call_host(false);
    options.set_certificate_verifier(
        tls::ExternalCertificateVerifier::Create<FingerprintVerifier>(endpoint.fingerprint, has_refused_));
    return tls::TlsCredentials(options);
  }

  void begin() override {
    is_writing_ = true;  // the call's metadata
    call_->StartCall(then([this](bool succeeded) {
      if (!succeeded) return on_broken();
      const std::lock_guard lock(mutex_);
      if (is_closed_) return;
      is_writing_ = false;
      read_next();
      write_next();
    }));
  }
  void read(grpc::ByteBuffer* buffer, void* tag) override { call_->Read(buffer, tag); }
  void write(const grpc::ByteBuffer& buffer, void* tag) override { call_->Write(buffer, tag); }
  void cancel() override { context_.TryCancel(); }
  void end(const Error&) override { cancel(); }

  void on_broken() override {
    const std::lock_guard lock(mutex_);
    if (is_closed_) return;
    call_->Finish(&status_, then([this](bool) {
      report(*has_refused_ ? Error(ErrorKind::not_found,
                                   "its certificate is not the one in the join string; has its identity file changed?")
                           : error_of(status_, uses_tls_));
    }));
  }

  const bool uses_tls_;
  std::shared_ptr<std::atomic<bool>> has_refused_ = std::make_shared<std::atomic<bool>>(false);
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  grpc::Status status_;
};

class AcceptedStream final : public Stream {
 public:
  using Stream::Stream;

  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter call{&context};

 private:
  void begin() override { read_next(); }
  void read(grpc::ByteBuffer* buffer, void* tag) override { call.Read(buffer, tag); }
  void write(const grpc::ByteBuffer& buffer, void* tag) override { call.Write(buffer, tag); }
  void cancel() override { context.TryCancel(); }
  void on_broken() override { report({ErrorKind::network, "the connection closed"}); }

  void end(const Error& cause) override {
    final_status_ = status_of(cause);
    on_written();
  }

  // Sending the final status is a write too, so it waits for the write in progress.
  void on_written() override {
    if (is_writing_ || !final_status_) return;
    call.Finish(*final_status_, then([](bool) {}));
    final_status_.reset();
  }

  std::optional<grpc::Status> final_status_;
};

class GrpcNetwork final : public Network {
 public:
  explicit GrpcNetwork(size_t max_message_bytes) : max_message_bytes_(max_message_bytes) {}

  std::unique_ptr<Link> dial(const Endpoint& endpoint, Call call, const std::string& key) override {
    const auto stream = std::make_shared<DialledStream>(loop_, endpoint, call, key, max_message_bytes_);
    loop_.add(stream);
    return std::make_unique<StreamLink>(stream);
  }

 private:
  size_t max_message_bytes_;
  CompletionLoop loop_{std::make_unique<grpc::CompletionQueue>()};
};

class GrpcListener final : public Listener {
 public:
  GrpcListener(const std::string& address, const Identity* identity, size_t max_message_bytes, Acceptor acceptor)
      : acceptor_(std::move(acceptor)) {
    constexpr size_t kBufferBytes = 256 << 20;  // beyond the largest messages, for all connections together
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    for (const auto& [name, value] : kKeepalive) builder.AddChannelArgument(name, value);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 2000);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // or two stages could share a port unawares
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 8);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 20'000);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 60'000);
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(kBufferBytes + 8 * max_message_bytes));
    builder.SetMaxReceiveMessageSize(static_cast<int>(max_message_bytes));
    builder.SetMaxSendMessageSize(static_cast<int>(max_message_bytes));
    for (const auto algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP})  // which could swell past any limit
      builder.SetCompressionAlgorithmSupportStatus(algorithm, false);
    builder.AddListeningPort(address, credentials(identity), &port_);
    builder.RegisterAsyncGenericService(&service_);
    std::unique_ptr<grpc::ServerCompletionQueue> queue = builder.AddCompletionQueue();
    queue_ = queue.get();
    loop_.emplace(std::move(queue));
    server_ = builder.BuildAndStart();
    if (!server_)
      fail(ErrorKind::io, "cannot listen on {}: the port is taken, or the address is not this machine's", address);
    server_->GetHealthCheckService()->SetServingStatus(kServiceName, false);
    await_call(*loop_);
  }

  ~GrpcListener() override {
    server_->GetHealthCheckService()->Shutdown();  // NOT_SERVING from here on
    {
      const std::lock_guard lock(mutex_);
      is_stopping_ = true;
    }
    loop_->close_streams({ErrorKind::network, "it is shutting down"});
    server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(200));
    loop_.reset();
  }

  int port() const override { return port_; }
  void set_loaded(bool is_loaded) override {
    server_->GetHealthCheckService()->SetServingStatus(kServiceName, is_loaded);
  }

 private:
  static std::shared_ptr<grpc::ServerCredentials> credentials(const Identity* identity) {
    if (identity == nullptr) return grpc::InsecureServerCredentials();
    grpc::SslServerCredentialsOptions options;
    options.pem_key_cert_pairs.push_back({identity->private_key, identity->certificate});
    return grpc::SslServerCredentials(options);
  }

  void await_call(CompletionLoop& loop) {
    const auto stream = std::make_shared<AcceptedStream>(loop);
    service_.RequestCall(&stream->context, &stream->call, queue_, queue_,
                         loop.then([this, &loop, stream](bool succeeded) {
                           const std::lock_guard lock(mutex_);
                           if (!succeeded || is_stopping_) return;
                           await_call(loop);
                           loop.add(stream);
                           accept(stream);
                         }));
  }

  void accept(const std::shared_ptr<AcceptedStream>& stream) const {
    auto link = std::make_unique<StreamLink>(stream);
    const auto* method = std::ranges::find(kMethods, stream->context.method());
    if (method == kMethods.end()) return link->close({ErrorKind::invalid_argument, "a stage has no such method"});
    const auto& headers = stream->context.client_metadata();
    const auto key = headers.find(kKeyHeader);
    acceptor_(static_cast<Call>(method - kMethods.begin()),
              key == headers.end() ? "" : std::string(key->second.data(), key->second.size()), std::move(link));
  }

  Acceptor acceptor_;
  int port_ = 0;
  std::mutex mutex_;  // keeps a new call from slipping in while the others are being closed
  bool is_stopping_ = false;
  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::Server> server_;
  grpc::ServerCompletionQueue* queue_ = nullptr;  // owned by `loop_`
  std::optional<CompletionLoop> loop_;
};

}  // namespace

std::unique_ptr<Network> make_grpc_network(size_t max_message_bytes) {
  silence_grpc();
  return std::make_unique<GrpcNetwork>(max_message_bytes);
}

std::unique_ptr<Listener> listen_with_grpc(const std::string& address, const Identity* identity,
                                           size_t max_message_bytes, Acceptor acceptor) {
  silence_grpc();
  return std::make_unique<GrpcListener>(address, identity, max_message_bytes, std::move(acceptor));
}

}  // namespace hunch::ring

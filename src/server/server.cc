#include "server/server.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "server/arrival.h"
#include "server/guard.h"
#include "server/http/address.h"
#include "server/http/transport.h"
#include "server/page/page.h"
#include "server/route_table.h"

namespace hunch::server {
namespace {

// The query stays out, since some clients put a key there.
std::string log_line(const Outcome& outcome) {
  std::string line = fmt::format("{} {} {} {} {:.0f} ms{}", outcome.peer, printable(outcome.method),
                                 printable(outcome.path), outcome.status == 0 ? "-" : std::to_string(outcome.status),
                                 outcome.milliseconds, outcome.is_whole ? "" : ", cut off");
  if (!outcome.caller.empty()) line += " key=" + printable(outcome.caller);
  return outcome.note.empty() ? line : line + " " + outcome.note;
}

bool is_health(std::string_view path) { return path == "/health" || path == "/v1/health"; }

// A 405, unless the request has this method.
std::optional<HttpResponse> wrong_method(const HttpRequest& head, std::string_view method) {
  if (head.method == method || (head.method == "HEAD" && method == "GET")) return std::nullopt;
  HttpResponse response = Refusal(405, fmt::format("this path takes only {}", method)).response(head.path);
  response.headers.emplace_back("Allow", method == "GET" ? "GET, HEAD" : method);
  return response;
}

}  // namespace

bool is_shared(const ServerOptions& options) {
  return !options.api_keys.empty() || options.no_auth || !options.allowed_hosts.empty() ||
         !std::ranges::all_of(options.cors_origins, is_own_machines_origin) ||
         !std::ranges::all_of(resolve_host(options.host), is_loopback_address);
}

class Server::Impl final : public Handler {
 public:
  explicit Impl(ServerOptions options)
      : addresses(resolve_host(options.host)),
        guard(options, std::ranges::all_of(addresses, is_loopback_address)),
        serves_page_(options.serves_page),
        log_(std::move(options.log)) {
    HttpLimits limits{.ping_interval = options.ping_interval};
    if (options.memory) limits.memory = options.memory;
    transport.emplace(addresses, options.port, limits, *this);
  }
  ~Impl() override { transport.reset(); }

  Routing admit(const HttpRequest& head) override {
    Routing routing{.closes = is_draining};
    try {
      routing.headers = guard.check_site(head);
      routing.response = answer_without_key(head);
      if (!routing.response) route(head, routing);
    } catch (const Refusal& refusal) {
      routing.response = refusal.response(head.path);
      if (refusal.status() == 401) routing.response->headers.emplace_back("WWW-Authenticate", "Bearer");
    }
    return routing;
  }

  void on_end(const Outcome& outcome) override {
    // Probes and the page's files would bury the rest.
    const bool is_routine = outcome.status == 200 && (is_health(outcome.path) || outcome.path.starts_with("/page/"));
    if (log_ && !is_routine) log_(log_line(outcome));
  }

  const std::vector<std::string> addresses;
  Guard guard;
  std::atomic<Catalog*> catalog = nullptr;
  std::atomic<bool> is_draining = false;
  // Its threads call this object, so it starts after the constructor's other work, and stops before the destructor's.
  std::optional<Transport> transport;

 private:
  std::optional<HttpResponse> answer_without_key(const HttpRequest& head) const {
    if (auto preflight = Guard::preflight(head)) return preflight;
    std::optional<HttpResponse> file = serves_page_ ? page_file(head.path) : std::nullopt;
    if (!is_health(head.path) && !file) return std::nullopt;
    if (auto refusal = wrong_method(head, "GET")) return refusal;
    if (file) return file;
    // Without a key, nobody learns the stage's address.
    if (ready_catalog().has_outage()) throw Refusal(503, "a stage that the model needs is lost");
    return HttpResponse{.body = R"({"status":"ok"})"};
  }

  void route(const HttpRequest& head, Routing& routing) const {
    Caller caller = guard.caller(head);
    routing.caller = caller.name;
    const Route& found = find_route(head.method, head.path);
    routing.response = wrong_method(head, found.method);
    if (routing.response) return;
    if (const std::string coding = lower_case(head.header("content-encoding")); !coding.empty() && coding != "identity")
      throw Refusal(415, "a compressed body is not supported: send it without Content-Encoding");

    routing.route = [&models = ready_catalog(), &found,
                     tenant = std::move(caller.tenant)](const std::shared_ptr<Exchange>& exchange) {
      if (found.survey != nullptr) return found.survey(models, *exchange);
      const Arrival arrival(models, exchange, tenant);
      found.receive != nullptr ? found.receive(arrival)
                               : arrival.with_model(arrival.model_name(), found.purpose, found.run);
    };
  }

  // Throws a 503 if there is none.
  Catalog& ready_catalog() const {
    if (is_draining) throw Refusal::shutdown();
    Catalog* models = catalog;
    if (models == nullptr) throw Refusal(503, "Loading model");  // llama-server's words, which scripts wait on
    return *models;
  }

  const bool serves_page_;
  const std::function<void(std::string_view)> log_;
};

Server::Server(ServerOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}

Server::~Server() = default;

std::string Server::url() const { return "http://" + with_port(impl_->transport->address(), impl_->transport->port()); }

void Server::serve(Catalog& catalog) { impl_->catalog = &catalog; }

void Server::replace_keys(const std::vector<ApiKey>& keys) { impl_->guard.replace_keys(keys); }

void Server::start_draining() { impl_->is_draining = true; }

void Server::refuse_unanswered() { impl_->transport->refuse_unanswered(); }

bool Server::is_idle() const { return impl_->transport->is_idle(); }

}  // namespace hunch::server

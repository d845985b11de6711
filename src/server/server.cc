#include "server/server.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "server/call.h"
#include "server/guard.h"
#include "server/http/address.h"
#include "server/http/transport.h"
#include "server/memory/meter.h"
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
  HttpResponse response = Refusal(405, fmt::format("this path takes only {}", method)).response();
  response.headers.emplace_back("Allow", method == "GET" ? "GET, HEAD" : method);
  return response;
}

// The memory of the JSON is given back to the request when the last copy of the pointer goes.
std::shared_ptr<const Json> read_body(const Exchange& exchange) {
  const HttpRequest& request = exchange.request();
  std::shared_ptr<Json> body(new Json(Json::object()), [memory = exchange.memory()](const Json* json) {
    const Meter meter(memory.get(), Meter::Shortage::is_allowed);
    delete json;
  });
  if (request.method != "POST") return body;
  const Meter meter(exchange.memory().get(), Meter::Shortage::waits_then_fails);
  *body = read_json(request.body);
  if (!body->is_object()) throw Refusal(400, "the body must be a JSON object");
  return body;
}

std::string model_named_in(const Json& body, const HttpRequest& request) {
  constexpr size_t kMaxModelNameBytes = 1024;  // A longer one is no model's, whole or cut.
  const auto named = body.find("model");
  if (named == body.end() || !named->is_string())
    return query_value(request.query, "model").substr(0, kMaxModelNameBytes);
  return named->get_ref<const std::string&>().substr(0, kMaxModelNameBytes);
}

void run_with_model(Catalog& catalog, const Route& route, const std::shared_ptr<Exchange>& exchange,
                    const std::string& tenant) {
  const std::shared_ptr<const Json> body = read_body(*exchange);
  const auto refuse = [exchange](const std::exception& error) { exchange->respond(Refusal::from(error).response()); };
  catalog.claim({.model = model_named_in(*body, exchange->request()),
                 .tenant = tenant,
                 .only_looks = route.method == "GET",
                 .is_gone = [exchange] { return exchange->is_gone(); },
                 .on_ready =
                     [=, run = route.run](const Lease& lease) {
                       try {
                         const Meter meter(exchange->memory().get(), Meter::Shortage::waits_then_fails);
                         run({*lease, exchange, tenant, Field(*body), lease});
                       } catch (const std::exception& error) {
                         refuse(error);
                       }
                     },
                 .on_error = refuse});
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
      routing.response = refusal.response();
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
      found.run != nullptr ? run_with_model(models, found, exchange, tenant) : found.survey(models, *exchange);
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

void Server::refuse_unanswered() { impl_->transport->refuse_unanswered(Refusal::shutdown()); }

bool Server::is_idle() const { return impl_->transport->is_idle(); }

}  // namespace hunch::server

#include "server/server.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "server/call.h"
#include "server/guard.h"
#include "server/http/address.h"
#include "server/http/transport.h"
#include "server/page/page.h"
#include "server/route_table.h"

namespace hunch::server {
namespace {

constexpr size_t kMaxLogged = 200;  // bytes of a method or a path

std::string printable(std::string_view text) {
  if (text.empty()) return "-";
  std::string shown;
  for (const unsigned char c : text.substr(0, kMaxLogged))
    shown += c > ' ' && c < 0x7f ? std::string(1, c) : fmt::format("%{:02X}", c);
  return shown;
}

// The query stays out, since some clients put a key there.
std::string log_line(const Outcome& outcome) {
  return fmt::format("{} {} {} {} {:.0f} ms{}", outcome.peer, printable(outcome.method), printable(outcome.path),
                     outcome.status == 0 ? "-" : std::to_string(outcome.status), outcome.milliseconds,
                     outcome.is_whole ? "" : ", cut off");
}

bool is_health(std::string_view path) { return path == "/health" || path == "/v1/health"; }

// A 405, unless the request has this method.
std::optional<HttpResponse> wrong_method(const HttpRequest& head, std::string_view method) {
  if (head.method == method || (head.method == "HEAD" && method == "GET")) return std::nullopt;
  HttpResponse response = Refusal(405, fmt::format("this path takes only {}", method)).response();
  response.headers.emplace_back("Allow", method == "GET" ? "GET, HEAD" : method);
  return response;
}

Json read_body(const HttpRequest& request) {
  if (request.method != "POST") return Json::object();
  Json body = read_json(request.body);
  if (!body.is_object()) throw Refusal(400, "the body must be a JSON object");
  return body;
}

}  // namespace

class Server::Impl final : public Handler {
 public:
  explicit Impl(ServerOptions options)
      : addresses_(resolve_host(options.host)),
        guard_(options, std::ranges::all_of(addresses_, is_loopback_address)),
        serves_page_(options.serves_page),
        log_(std::move(options.log)) {
    transport.emplace(addresses_, options.port, HttpLimits{.ping_interval = options.ping_interval}, *this);
  }
  ~Impl() override { transport.reset(); }

  Admission admit(const HttpRequest& head) override {
    Admission admission{.closes = is_draining};
    try {
      admission.headers = guard_.check_site(head);
      admission.response = answer_without_key(head);
      if (!admission.response) route(head, admission);
    } catch (const Refusal& refusal) {
      admission.response = refusal.response();
      if (refusal.status() == 401) admission.response->headers.emplace_back("WWW-Authenticate", "Bearer");
    }
    return admission;
  }

  void on_end(const Outcome& outcome) override {
    // Probes and the page's files would bury the rest.
    const bool is_routine = outcome.status == 200 && (is_health(outcome.path) || outcome.path.starts_with("/page/"));
    if (log_ && !is_routine) log_(log_line(outcome));
  }

  std::atomic<const Served*> served = nullptr;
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
    if (!ready_model().generator.status().outage.empty()) throw Refusal(503, "a stage that the model needs is lost");
    return HttpResponse{.body = R"({"status":"ok"})"};
  }

  void route(const HttpRequest& head, Admission& admission) const {
    std::string tenant = guard_.tenant(head);
    const Route& found = find_route(head.method, head.path);
    admission.response = wrong_method(head, found.method);
    if (admission.response) return;
    if (const std::string coding = lower_case(head.header("content-encoding")); !coding.empty() && coding != "identity")
      throw Refusal(415, "a compressed body is not supported: send it without Content-Encoding");

    admission.route = [&model = ready_model(), run = found.run,
                       tenant = std::move(tenant)](const std::shared_ptr<Exchange>& exchange) {
      const Json body = read_body(exchange->request());
      run({.served = model, .exchange = exchange, .tenant = tenant, .body = Field(body)});
    };
  }

  // Throws a 503 if there is none.
  const Served& ready_model() const {
    if (is_draining) throw Refusal(503, "the server is shutting down");
    const Served* model = served;
    if (model == nullptr) throw Refusal(503, "Loading model");  // llama-server's words, which scripts wait on
    return *model;
  }

  const std::vector<std::string> addresses_;
  const Guard guard_;
  const bool serves_page_;
  const std::function<void(std::string_view)> log_;
};

Server::Server(ServerOptions options) : impl_(std::make_unique<Impl>(std::move(options))) {}

Server::~Server() = default;

std::string Server::url() const { return "http://" + with_port(impl_->transport->address(), impl_->transport->port()); }

void Server::serve(const Served& served) { impl_->served = &served; }

void Server::start_draining() { impl_->is_draining = true; }

bool Server::is_idle() const { return impl_->transport->is_idle(); }

}  // namespace hunch::server

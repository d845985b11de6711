#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/memory/budget.h"
#include "server/pool/catalog.h"

namespace hunch::server {

struct ApiKey {
  ApiKey(std::string text, std::string owner = {})
      : secret(std::move(text)), name(std::move(owner)) {}  // NOLINT(google-explicit-constructor)
  ApiKey(const char* text) : secret(text) {}                // NOLINT(google-explicit-constructor)

  std::string secret;
  std::string name;  // for the log; without one, its number stands there
};

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0: any free one
  std::vector<ApiKey> api_keys;
  bool no_auth = false;                    // allows a host other than loopback without a key
  std::vector<std::string> cors_origins;   // or "*"
  std::vector<std::string> allowed_hosts;  // names in the Host header, beside loopback's; or "*"
  bool serves_page = true;
  std::chrono::milliseconds ping_interval = std::chrono::seconds(10);
  std::shared_ptr<MemoryBudget> memory;  // for requests; without one, 1 GiB
  // Gets a line for each finished request, from any thread but one at a time. It may quote untrusted text, never a key.
  std::function<void(std::string_view line)> log;
};

// Whether anyone but the machine's own user may be calling: with keys, off loopback, behind a proxy, or from a web
// site.
bool is_shared(const ServerOptions& options);

// The HTTP side: the guard, the routes and the web page, on threads of its own.
class Server {
 public:
  // Listens at once, and answers 503 until `serve` is called. Throws for unsafe options or a port that is taken.
  explicit Server(ServerOptions options);
  // Closes every connection, and waits for the routes that are running.
  ~Server();

  // Such as "http://127.0.0.1:8080".
  std::string url() const;
  // The catalog outlives the server.
  void serve(Catalog& catalog);
  // For requests from now on. Without any, nobody gets in. Throws, and changes nothing, if one is malformed.
  void replace_keys(const std::vector<ApiKey>& keys);
  // Takes no more requests. Those that it has go on.
  void start_draining();
  // Gives a 503 to those that have had no status yet.
  void refuse_unanswered();
  // Whether every request that was taken has had all of its response written.
  bool is_idle() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hunch::server

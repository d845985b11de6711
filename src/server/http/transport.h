#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/http/exchange.h"
#include "server/http/limits.h"
#include "server/http/syntax.h"
#include "server/refusal.h"

namespace hunch::server {

// What becomes of a request, decided from its head alone.
struct Routing {
  // Either a response at once, for which no body is read,
  std::optional<HttpResponse> response;
  // or what a worker runs when the body is there. An exception becomes the response, through Refusal::from.
  std::function<void(const std::shared_ptr<Exchange>&)> route;

  Headers headers;      // for any response to it
  bool closes = false;  // the connection, after the response
  std::string caller;   // for the outcome
};

// How a request ended.
struct Outcome {
  std::string peer;
  std::string method;  // empty, like the path, if the request was not HTTP
  std::string path;
  int status = 0;         // 0 if there was none yet
  bool is_whole = false;  // the whole response was written
  double milliseconds = 0;
  std::string caller;
  std::string note;  // the route's
};

// Called on the I/O thread, so both must be quick.
class Handler {
 public:
  virtual ~Handler() = default;

  virtual Routing admit(const HttpRequest& head) = 0;
  virtual void on_end(const Outcome& outcome) = 0;
};

// HTTP/1.1 over TCP. One thread serves every socket, and workers run the routes.
class Transport {
 public:
  // Listens on each of the numeric `addresses` that this machine has. Port 0 is any free one. Throws if it cannot.
  Transport(const std::vector<std::string>& addresses, int port, const HttpLimits& limits, Handler& handler);
  // Closes every connection, and waits for the routes that are running.
  ~Transport();

  // The first that it listens on.
  const std::string& address() const;
  int port() const;
  // Whether every request that reached `admit` has ended.
  bool is_idle() const;
  // Tells each request that is still arriving, or whose route has not begun a response, of the shutdown.
  void refuse_unanswered();

 private:
  class Loop;
  class Connection;
  std::unique_ptr<Loop> loop_;
};

}  // namespace hunch::server

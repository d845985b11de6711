#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace hunch::server {

class Reservation;

struct HttpRequest {
  std::string method;
  std::string path;  // without the query
  std::string query;
  std::map<std::string, std::string, std::less<>> headers;  // by lower-case name
  std::string body;

  // Empty if it is absent.
  std::string_view header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

// Ollama's API has its own form of errors, and its streams are lines of JSON.
inline bool is_ollama_path(std::string_view path) {
  while (path.starts_with("//")) path.remove_prefix(1);
  return path.starts_with("/api/");
}

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json; charset=utf-8";
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
};

// One request and the way back to its client. Thread-safe, and no call blocks. Answer with one `respond`, or with
// `start_stream`, any number of `send` and one `end_stream`. Once the client is gone, the calls do nothing.
class Exchange {
 public:
  virtual ~Exchange() = default;

  // Its body lasts only until the route returns.
  virtual const HttpRequest& request() const = 0;

  virtual void respond(HttpResponse response) = 0;
  // Sends a stream's head at once, and `ping` whenever the stream has been silent a while. Its type goes by the path.
  virtual void start_stream(std::string ping) = 0;
  // Throws std::bad_alloc if the server has no room for more unsent bytes.
  virtual void send(std::string_view bytes) = 0;
  // A few last bytes, such as an error event, are taken even then.
  virtual void end_stream_with(std::string_view last_bytes) = 0;
  void end_stream() { end_stream_with({}); }

  // For all that is made of the request and of its reply, until both have ended.
  virtual const std::shared_ptr<Reservation>& memory() const = 0;

  // For the request's line in the log. Replaces the note before it.
  virtual void note(std::string_view /*words*/) {}

  // The client has closed the connection, or was dropped for not reading. Costs one atomic load.
  virtual bool is_gone() const = 0;
};

}  // namespace hunch::server

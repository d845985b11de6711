#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/syntax.h"
#include "server/server.h"

namespace hunch::server {

struct Caller {
  std::string name;
  std::string tenant;  // the same for one key in every run
};

// Whether a value of --cors-origin lets in only pages that this machine serves.
bool is_own_machines_origin(const std::string& origin);

// Decides who may call, from a request's head alone. Thread-safe.
class Guard {
 public:
  // `is_loopback` says whether only this machine can connect. Throws for unsafe or malformed options.
  Guard(const ServerOptions& options, bool is_loopback);

  // Throws a 403 for a foreign Host or Origin. Otherwise gives the headers that let a browser read the response.
  Headers check_site(const HttpRequest& head) const;
  // The response, if this is a browser asking whether it may call. It must have passed `check_site`.
  static std::optional<HttpResponse> preflight(const HttpRequest& head);
  // By the request's key, and empty on a server without keys. Throws a 401.
  Caller caller(const HttpRequest& head) const;

  // As Server::replace_keys.
  void replace_keys(const std::vector<ApiKey>& keys);

 private:
  using Digest = std::array<unsigned char, 32>;
  struct Key {
    Digest digest;
    Caller caller;
  };

  static Digest digest_of(std::string_view text);
  bool allows_host(const std::string& name) const;

  bool is_loopback_;
  std::string own_host_;
  std::vector<std::string> hosts_;
  std::vector<std::string> origins_;
  mutable std::mutex mutex_;  // guards the keys
  std::vector<Key> keys_;
  bool needs_key_ = false;  // even when all keys have been revoked
};

}  // namespace hunch::server

#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "distributed/ring/link.h"

namespace hunch::ring {

struct HostPort {
  // From HOST:PORT or [IPv6]:PORT, or from a host alone if there is a default port.
  static std::optional<HostPort> parse(std::string_view text, std::optional<int> default_port = {});

  bool is_loopback() const;
  std::string text() const;

  std::string host;  // without brackets
  int port;
};

// Throws unless the address and the fingerprint are well formed, and plain text would stay on loopback.
void check_endpoint(const Endpoint& endpoint);

// How to reach a stage: hunch1://HOST:PORT/FINGERPRINT/SECRET, or HOST:PORT for one without TLS.
struct Join {
  // Its errors never quote the secret.
  static Join parse(std::string_view text);
  std::string text() const;

  Endpoint endpoint;
  std::string secret;
};

// Each entry is a join string, or @FILE for a file with one on each line that is not blank or a # comment.
std::vector<Join> read_joins(std::span<const std::string> entries);

}  // namespace hunch::ring

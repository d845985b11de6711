#pragma once

#include <string>
#include <vector>

namespace hunch::server {

// The numeric IPv4 and IPv6 addresses of a name or an address, which may be in brackets. Throws if there are none.
std::vector<std::string> resolve_host(const std::string& host);

// Both take a numeric address without brackets, and are false for a name.
bool is_address(const std::string& text);
bool is_loopback_address(const std::string& text);

// As in a URL: "127.0.0.1:80" or "[::1]:80".
std::string with_port(const std::string& address, int port);

}  // namespace hunch::server

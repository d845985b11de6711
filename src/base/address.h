#pragma once

#include <string>

namespace hunch {

// Both take a numeric address without brackets, and are false for a name.
bool is_address(const std::string& text);
bool is_loopback_address(const std::string& text);

// As in a URL: "127.0.0.1:80" or "[::1]:80".
std::string with_port(const std::string& address, int port);

}  // namespace hunch

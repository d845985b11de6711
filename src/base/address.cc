#include "base/address.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/os/network.h"

namespace hunch {

bool is_address(const std::string& text) { return !os::address_bytes(text).empty(); }

bool is_loopback_address(const std::string& text) {
  constexpr uint8_t kLoopbackNetwork = 127;
  const std::vector<uint8_t> bytes = os::address_bytes(text);
  if (bytes.size() < 16) return !bytes.empty() && bytes[0] == kLoopbackNetwork;
  const std::vector<uint8_t> mapped = os::address_bytes("::ffff:127.0.0.0");
  return bytes == os::address_bytes("::1") || std::equal(mapped.begin(), mapped.end() - 3, bytes.begin());
}

std::string with_port(const std::string& address, int port) {
  return address.find(':') == std::string::npos ? fmt::format("{}:{}", address, port)
                                                : fmt::format("[{}]:{}", address, port);
}

}  // namespace hunch

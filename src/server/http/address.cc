#include "server/http/address.h"

#include "base/error.h"
#include "base/os/network.h"

namespace hunch::server {

std::vector<std::string> resolve_host(const std::string& host) {
  const std::string name = host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
  std::vector<std::string> addresses;
  try {
    addresses = os::addresses_of(name);
  } catch (const Error& error) {
    fail(ErrorKind::invalid_argument, "cannot resolve --host '{}': {}", host, error.what());
  }
  if (addresses.empty()) fail(ErrorKind::invalid_argument, "--host '{}' has no address", host);
  return addresses;
}

}  // namespace hunch::server

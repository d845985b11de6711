#pragma once

#include <string>
#include <vector>

#include "base/address.h"

namespace hunch::server {

// The numeric IPv4 and IPv6 addresses of a name or an address, which may be in brackets. Throws if there are none.
std::vector<std::string> resolve_host(const std::string& host);

}  // namespace hunch::server

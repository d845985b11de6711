#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hunch::os {

// The 4 or 16 bytes of a numeric address. Empty for a name.
std::vector<uint8_t> address_bytes(const std::string& text);

// A host's numeric addresses, each once. Throws ErrorKind::network with the resolver's reason alone.
std::vector<std::string> addresses_of(const std::string& host);

// Lets a socket bind the port of a server that has just stopped, and never that of one which still listens.
void prepare_to_listen(uintptr_t socket);

}  // namespace hunch::os

// Both systems have Berkeley's sockets, so they share this file.

#include "base/os/network.h"

#include <algorithm>
#include <array>
#include <memory>
#include <system_error>

#include "base/error.h"

#ifdef _WIN32
#include <ws2tcpip.h>
#else
#include <arpa/inet.h>
#include <netdb.h>
#endif

namespace hunch::os {
namespace {

#ifdef _WIN32
void start_sockets() {
  WSADATA data;
  [[maybe_unused]] static const int kStarted = WSAStartup(MAKEWORD(2, 2), &data);
}
std::string resolver_message(int code) { return std::system_category().message(code); }
#else
void start_sockets() {}
std::string resolver_message(int code) { return gai_strerror(code); }
#endif

}  // namespace

std::vector<uint8_t> address_bytes(const std::string& text) {
  start_sockets();
  if (std::vector<uint8_t> v4(sizeof(in_addr)); inet_pton(AF_INET, text.c_str(), v4.data()) == 1) return v4;
  if (std::vector<uint8_t> v6(sizeof(in6_addr)); inet_pton(AF_INET6, text.c_str(), v6.data()) == 1) return v6;
  return {};
}

std::vector<std::string> addresses_of(const std::string& host) {
  start_sockets();
  // Windows would answer with all of this machine's addresses.
  if (host.empty()) fail(ErrorKind::network, "{}", resolver_message(EAI_NONAME));
  const addrinfo hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0)
    fail(ErrorKind::network, "{}", resolver_message(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);

  std::vector<std::string> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0 &&
        std::find(addresses.begin(), addresses.end(), text.data()) == addresses.end())
      addresses.emplace_back(text.data());
  }
  return addresses;
}

// Windows does so by itself. There SO_REUSEADDR would let two servers share a port, and SO_EXCLUSIVEADDRUSE would keep
// it closed while old connections linger.
void prepare_to_listen([[maybe_unused]] uintptr_t socket) {
#ifndef _WIN32
  const int on = 1;
  setsockopt(static_cast<int>(socket), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
#endif
}

}  // namespace hunch::os

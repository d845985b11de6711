#include "raw_client.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <memory>
#include <stdexcept>
#include <thread>

namespace hunch::test {
namespace {

constexpr int kPatienceSeconds = 25;

}  // namespace

RawClient::RawClient(int port, const std::string& address) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) != 0)
    throw std::invalid_argument(address);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  socket_ = Descriptor(socket(found->ai_family, SOCK_STREAM, 0));
  const timeval patience{.tv_sec = kPatienceSeconds};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(socket_.get(), SOL_SOCKET, option, &patience, sizeof patience);
  const int on = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (connect(socket_.get(), found->ai_addr, found->ai_addrlen) != 0) fail_from_errno("connect to", address);
}

bool RawClient::send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) throw std::runtime_error("the server reads nothing");
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
  }
  return true;
}

RawResponse RawClient::read_head() {
  const std::string head = take_through("\r\n\r\n");
  return {.status = head.starts_with("HTTP/1.1 ") ? std::stoi(head.substr(9, 3)) : 0, .head = head};
}

RawResponse RawClient::read_response() {
  constexpr std::string_view kLength = "Content-Length: ";
  RawResponse response = read_head();
  if (const size_t at = response.head.find(kLength); at != std::string::npos)
    response.body = take(std::stoul(response.head.substr(at + kLength.size())));
  return response;
}

RawResponse RawClient::ask(std::string_view request) { return send(request) ? read_response() : RawResponse(); }

std::optional<std::string> RawClient::read_chunk() {
  const std::string size = take_through("\r\n");
  if (size.empty()) return std::nullopt;
  std::string bytes = take(std::stoul(size, nullptr, 16));
  if (take(2) != "\r\n") return std::nullopt;
  return bytes;
}

std::string RawClient::read_to_end() { return take(std::string::npos); }

bool RawClient::has_input() const {
  pollfd wanted{.fd = socket_.get(), .events = POLLIN};
  return !input_.empty() || poll(&wanted, 1, 0) > 0;
}

bool RawClient::receive() {
  char buffer[1 << 16];
  const ssize_t size = recv(socket_.get(), buffer, sizeof buffer, 0);
  if (size < 0 && errno == EAGAIN) throw std::runtime_error("the server is silent");
  if (size > 0) input_.append(buffer, size);
  return size > 0;
}

std::string RawClient::take(size_t size) {
  while (input_.size() < size && receive()) continue;
  std::string bytes = input_.substr(0, size);
  input_.erase(0, size);
  return bytes;
}

std::string RawClient::take_through(std::string_view end) {
  while (input_.find(end) == std::string::npos)
    if (!receive()) return {};
  return take(input_.find(end) + end.size());
}

std::string get(std::string_view path, std::string_view headers) {
  return fmt::format("GET {} HTTP/1.1\r\nHost: localhost\r\n{}\r\n", path, headers);
}

std::string post(std::string_view path, std::string_view body, std::string_view headers) {
  return fmt::format("POST {} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n{}\r\n{}", path, body.size(),
                     headers, body);
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(kPatienceSeconds);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace hunch::test

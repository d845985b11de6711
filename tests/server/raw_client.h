#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"

namespace hunch::test {

struct RawResponse {
  int status = 0;  // 0 if the connection ended first
  std::string head;
  std::string body;

  bool has(std::string_view line) const { return head.find("\r\n" + std::string(line) + "\r\n") != std::string::npos; }
};

// A blocking connection to a test's own server on loopback. A call throws after a long wait, instead of hanging.
class RawClient {
 public:
  explicit RawClient(int port, const std::string& address = "127.0.0.1");

  // False if the server has closed the connection.
  bool send(std::string_view bytes);
  RawResponse read_head();
  // With the body that Content-Length announces.
  RawResponse read_response();
  RawResponse ask(std::string_view request);
  // Empty for the last chunk, and nothing if the connection ends first.
  std::optional<std::string> read_chunk();
  std::string read_to_end();
  bool has_input() const;
  void close() { socket_ = Descriptor(); }

 private:
  bool receive();
  std::string take(size_t size);
  std::string take_through(std::string_view end);

  Descriptor socket_;
  std::string input_;
};

// Each of `headers` ends with its line break.
std::string get(std::string_view path, std::string_view headers = {});
std::string post(std::string_view path, std::string_view body, std::string_view headers = {});

// Waits until the condition holds, and gives up after a long time.
bool eventually(const std::function<bool()>& condition);

}  // namespace hunch::test

#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "server/http/exchange.h"

namespace hunch::server {

// Why a request gets an error status. Routes throw this, or hunch::Error.
class Refusal : public std::runtime_error {
 public:
  struct Overflow {
    int prompt_tokens;
    int context;
  };

  Refusal(int status, const std::string& message) : std::runtime_error(message), status_(status) {}
  // A 400 with the phrase that clients look for to start compaction.
  explicit Refusal(Overflow overflow);
  // A Refusal stays itself. An Error that a request can cause is a 400, a lack of memory a 503, and the rest a 500.
  // No path of the server is left in it.
  static Refusal from(const std::exception& error);

  static Refusal shutdown() { return {503, "the server is shutting down"}; }

  int status() const { return status_; }
  const std::optional<Overflow>& overflow() const { return overflow_; }
  bool is_overflow() const { return overflow_.has_value(); }
  // An object with `error`, which OpenAI's, Anthropic's and llama.cpp's clients all understand.
  std::string body() const;
  // The same for Ollama's clients, to which `error` is a string.
  std::string ollama_body() const;
  // In the form that the clients of this path read. With Retry-After, if that is a 503.
  HttpResponse response(std::string_view path = {}) const;

 private:
  int status_;
  std::optional<Overflow> overflow_;
};

// For clients, who may learn a file's name but not its place.
std::string without_paths(std::string_view message);

}  // namespace hunch::server

#include "server/refusal.h"

#include <fmt/core.h>

#include "base/os/conventions.h"
#include "hunch/error.h"
#include "server/json.h"

namespace hunch::server {
namespace {

const char* type_of(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 501:
      return "not_supported_error";
    case 503:
      return "unavailable_error";
    default:
      return status < 500 ? "invalid_request_error" : "server_error";
  }
}

}  // namespace

// A path may hold spaces, so all goes from the first word with a slash to the last slash.
std::string without_paths(std::string_view message) {
  const size_t first = message.find_first_of(os::kSeparators);
  if (first == std::string_view::npos) return std::string(message);
  const size_t start = message.find_last_of(" '\"([", first) + 1;
  return fmt::format("{}{}", message.substr(0, start), message.substr(message.find_last_of(os::kSeparators) + 1));
}

Refusal::Refusal(Overflow overflow)
    : std::runtime_error(fmt::format("the prompt of {} tokens exceeds the available context size of {}",
                                     overflow.prompt_tokens, overflow.context)),
      status_(400),
      overflow_(overflow) {}

Refusal Refusal::from(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) return *refusal;
  if (const auto* known = dynamic_cast<const Error*>(&error)) {
    const ErrorKind kind = known->kind();
    // The other kinds quote the request, whose slashes are its own. Why a model does not see may name a file.
    const bool is_of_files = kind == ErrorKind::io || kind == ErrorKind::network || kind == ErrorKind::not_found ||
                             kind == ErrorKind::bad_file ||
                             std::string_view(error.what()).find("cannot see images: ") != std::string_view::npos;
    return {kind == ErrorKind::io || kind == ErrorKind::network ? 503 : 400,
            is_of_files ? without_paths(error.what()) : error.what()};
  }
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr)
    return {503, "the server is out of memory for this request"};
  return {500, without_paths(error.what())};
}

std::string Refusal::body() const {
  Json error = {
      {"code", status_}, {"type", overflow_ ? "exceed_context_size_error" : type_of(status_)}, {"message", what()}};
  if (overflow_) {
    error["n_prompt_tokens"] = overflow_->prompt_tokens;
    error["n_ctx"] = overflow_->context;
  }
  return write_json({{"type", "error"}, {"error", error}});
}

std::string Refusal::ollama_body() const { return write_json({{"error", what()}}); }

HttpResponse Refusal::response(std::string_view path) const {
  HttpResponse response{.status = status_, .body = is_ollama_path(path) ? ollama_body() : body()};
  if (status_ == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

}  // namespace hunch::server

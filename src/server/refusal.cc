#include "server/refusal.h"

#include <fmt/core.h>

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

Refusal::Refusal(Overflow overflow)
    : std::runtime_error(fmt::format("the prompt of {} tokens exceeds the available context size of {}",
                                     overflow.prompt_tokens, overflow.context)),
      status_(400),
      overflow_(overflow) {}

Refusal Refusal::from(const std::exception& error) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) return *refusal;
  if (const auto* known = dynamic_cast<const Error*>(&error))
    return {known->kind() == ErrorKind::io || known->kind() == ErrorKind::network ? 503 : 400, error.what()};
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return {503, "the server is out of memory"};
  return {500, error.what()};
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

HttpResponse Refusal::response() const {
  HttpResponse response{.status = status_, .body = body()};
  if (status_ == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

}  // namespace hunch::server

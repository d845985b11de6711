// Any bytes are a request, the start of one, or refused. A request is the same however it is cut into pieces.

#include <cstdlib>
#include <optional>
#include <tuple>

#include "server/http/request_reader.h"

namespace {

using namespace hunch::server;

const HttpLimits kLimits{.head_bytes = 512, .headers = 8, .body_bytes = 256};

std::optional<HttpRequest> read(std::string_view bytes, size_t piece) try {
  RequestReader reader(kLimits);
  std::string input;
  bool has_head = false;
  for (size_t at = 0; at < bytes.size(); at += piece) {
    input += bytes.substr(at, piece);
    has_head = has_head || reader.read_head(input);
    if (has_head && reader.read_body(input)) return reader.request();
    if (input.size() > kLimits.head_bytes) std::abort();
  }
  return std::nullopt;
} catch (const Refusal&) {
  return std::nullopt;
}

auto parts(const HttpRequest& request) {
  return std::tie(request.method, request.path, request.query, request.headers, request.body);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const std::string_view bytes(reinterpret_cast<const char*>(data) + 1, size - 1);
  const std::optional<HttpRequest> whole = read(bytes, size);
  const std::optional<HttpRequest> pieced = read(bytes, data[0] + 1);
  if (whole && pieced && parts(*whole) != parts(*pieced)) std::abort();
  return 0;
}

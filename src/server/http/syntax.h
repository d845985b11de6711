#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/http/exchange.h"

// HTTP/1.1 as the server writes it.
namespace hunch::server {

using Headers = std::vector<std::pair<std::string, std::string>>;

inline constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
inline constexpr std::string_view kLastChunk = "0\r\n\r\n";

// Each ends with the empty line, and has the `extra` headers too.
std::string response_head(const HttpResponse& response, const Headers& extra, bool closes);
std::string stream_head(std::string_view path, bool is_chunked, const Headers& extra, bool closes);

// `bytes` must not be empty, which would end the stream.
std::string chunk(std::string_view bytes);

// As one word for a log: at most 200 bytes of it, with all but printable ASCII as %XX.
std::string printable(std::string_view text);
// Undoes %XX.
std::string unescaped(std::string_view text);
// The value of a query's parameter, with its escapes undone. Empty if it is absent.
std::string query_value(std::string_view query, std::string_view name);

// Changes only ASCII letters.
std::string lower_case(std::string_view text);

}  // namespace hunch::server

#include "server/http/syntax.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <iterator>

namespace hunch::server {
namespace {

// Empty for the rest, which HTTP allows.
std::string_view reason_for(int status) {
  static constexpr std::pair<int, std::string_view> kReasons[] = {
      {200, "OK"},
      {204, "No Content"},
      {400, "Bad Request"},
      {401, "Unauthorized"},
      {403, "Forbidden"},
      {404, "Not Found"},
      {405, "Method Not Allowed"},
      {408, "Request Timeout"},
      {413, "Content Too Large"},
      {415, "Unsupported Media Type"},
      {431, "Request Header Fields Too Large"},
      {500, "Internal Server Error"},
      {501, "Not Implemented"},
      {503, "Service Unavailable"},
  };
  for (const auto& [code, reason] : kReasons)
    if (code == status) return reason;
  return {};
}

std::string head(int status, Headers headers, const Headers& extra, bool closes) {
  headers.insert(headers.end(), extra.begin(), extra.end());
  if (closes) headers.emplace_back("Connection", "close");
  std::string text = fmt::format("HTTP/1.1 {} {}\r\n", status, reason_for(status));
  for (auto& [name, value] : headers) {
    std::erase_if(value, [](unsigned char c) { return c < ' '; });  // A value can never start another header.
    fmt::format_to(std::back_inserter(text), "{}: {}\r\n", name, value);
  }
  return text + "\r\n";
}

}  // namespace

std::string response_head(const HttpResponse& response, const Headers& extra, bool closes) {
  Headers headers = response.headers;
  if (response.status != 204) {
    headers.emplace_back("Content-Type", response.content_type);
    headers.emplace_back("Content-Length", std::to_string(response.body.size()));
  }
  return head(response.status, std::move(headers), extra, closes);
}

std::string stream_head(std::string_view path, bool is_chunked, const Headers& extra, bool closes) {
  // The last keeps nginx from holding events back.
  Headers headers = {{"Content-Type", is_ollama_path(path) ? "application/x-ndjson" : "text/event-stream"},
                     {"Cache-Control", "no-cache"},
                     {"X-Accel-Buffering", "no"}};
  if (is_chunked) headers.emplace_back("Transfer-Encoding", "chunked");
  return head(200, std::move(headers), extra, closes);
}

std::string chunk(std::string_view bytes) { return fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes); }

std::string printable(std::string_view text) {
  constexpr size_t kMaxLogged = 200;
  if (text.empty()) return "-";
  std::string shown;
  for (const unsigned char c : text.substr(0, kMaxLogged))
    shown += c > ' ' && c < 0x7f ? std::string(1, c) : fmt::format("%{:02X}", c);
  return shown;
}

std::string unescaped(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    unsigned char byte = 0;
    const bool is_escape = text[at] == '%' && at + 2 < text.size() &&
                           std::from_chars(&text[at + 1], &text[at + 1] + 2, byte, 16).ptr == &text[at + 1] + 2;
    plain += is_escape ? static_cast<char>(byte) : text[at];
    at += is_escape ? 2 : 0;
  }
  return plain;
}

std::string query_value(std::string_view query, std::string_view name) {
  const std::string all = fmt::format("&{}&", query), key = fmt::format("&{}=", name);
  const size_t start = all.find(key);
  if (start == std::string::npos) return {};
  return unescaped(std::string_view(all).substr(start + key.size(), all.find('&', start + 1) - start - key.size()));
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower)
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  return lower;
}

}  // namespace hunch::server

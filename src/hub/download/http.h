#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "hunch/hub.h"

namespace hunch::hub {

struct Response {
  long status = 0;
  std::map<std::string, std::string> headers;  // by lower-case name
  std::string text;                            // the body, from `get_text` only

  bool ok() const { return status == 200 || status == 206; }
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

// GET requests to the hub. It follows redirects, shows the token to the endpoint's origin alone, and tries again after
// faults that may pass. It throws if no answer comes, and returns a refusal. `options` and `reporter` must outlive it.
// Not thread-safe.
class HttpClient {
 public:
  // Receives a piece of the body and its offset, and may throw. A server that cannot resume starts over from offset 0.
  using Sink = std::function<void(uint64_t offset, std::string_view bytes)>;

  HttpClient(const HubOptions& options, const Reporter& reporter);

  // Each `path` is encoded already, and starts with a slash.
  Response get_text(const std::string& path, size_t max_bytes);
  Response get_from(const std::string& path, uint64_t offset, const Sink& sink);
  // The bytes from `first` to `end` - 1. Fewer if the server refuses, ends early, or would first send much of the file.
  std::string get_range(const std::string& path, uint64_t first, uint64_t end);

  // For a caller with a cached model to fall back on: one short try.
  void set_patient(bool is_patient) { is_patient_ = is_patient; }

  bool has_token() const { return !options_.token.empty() && !is_token_refused_; }

 private:
  struct Transfer;

  // An `end` of 0 stands for that of the file.
  Response get(const std::string& path, uint64_t offset, bool resumes, const Sink& sink, uint64_t end = 0);
  Transfer follow_redirects(std::string url, uint64_t offset, uint64_t end, const Sink& sink);
  Transfer request(const std::string& url, uint64_t offset, uint64_t end, const Sink& sink);

  const HubOptions& options_;
  const Reporter& reporter_;
  std::unique_ptr<void, void (*)(void*)> curl_;  // kept between requests, with its connections
  std::string endpoint_;
  std::string origin_;
  bool is_token_refused_ = false;
  bool is_patient_ = true;
};

// Percent-encodes everything but unreserved characters and slashes.
std::string encode_path(std::string_view path);

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

}  // namespace hunch::hub

#include "server/guard.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>

#include "base/error.h"
#include "server/http/address.h"
#include "server/refusal.h"

namespace hunch::server {
namespace {

constexpr size_t kTenantBytes = 16;
constexpr size_t kMaxQuoted = 200;

bool lists(const std::vector<std::string>& list, std::string_view item) {
  return std::ranges::any_of(list, [&](const std::string& entry) { return entry == item || entry == "*"; });
}

// In lower case, without a port or brackets. What is malformed stays whole, and so matches nothing.
std::string host_name(std::string_view authority) {
  if (is_address(std::string(authority))) return lower_case(authority);
  const size_t last = authority.find_last_not_of("0123456789");
  if (last != std::string_view::npos && authority[last] == ':') authority = authority.substr(0, last);
  if (authority.starts_with('[') && authority.ends_with(']')) authority = authority.substr(1, authority.size() - 2);
  return lower_case(authority);
}

bool is_local(const std::string& name) {
  return name == "localhost" || (name.ends_with(".localhost") && name.find(',') == std::string::npos) ||
         is_loopback_address(name);
}

bool is_local_origin(std::string_view origin) {
  const size_t scheme = origin.find("://");
  return scheme != std::string_view::npos && is_local(host_name(origin.substr(scheme + 3)));
}

// As a browser sends it.
std::string origin_from_flag(std::string_view text) {
  if (text.ends_with('/')) text.remove_suffix(1);
  const size_t scheme = text.find("://");
  const bool is_origin = scheme != std::string_view::npos && text.find_first_of("/*", scheme + 3) == std::string::npos;
  if (!is_origin && text != "*" && text != "localhost" && text != "null")
    fail(ErrorKind::invalid_argument,
         "--cors-origin takes '*', 'localhost' or an origin such as https://example.com, not '{}'", text);
  return lower_case(text);
}

bool is_same_origin(const HttpRequest& head, std::string_view origin) {
  // Only the browser can set this header. It also holds behind a proxy that rewrites Host.
  if (head.header("sec-fetch-site") == "same-origin") return true;
  const std::string host = lower_case(head.header("host"));
  return origin == "http://" + host || origin == "https://" + host;
}

// llama-server also takes the key without a scheme.
std::string_view bearer_token(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  if (lower_case(authorization.substr(0, kScheme.size())) == kScheme) authorization.remove_prefix(kScheme.size());
  while (authorization.starts_with(' ')) authorization.remove_prefix(1);
  return authorization;
}

bool fits_a_header(std::string_view key) {
  return !key.empty() && !key.starts_with(' ') && !key.ends_with(' ') &&
         std::ranges::none_of(key, [](unsigned char c) { return c < ' ' || c == 0x7f; });
}

}  // namespace

bool is_own_machines_origin(const std::string& origin) {
  const std::string known = origin_from_flag(origin);
  return known == "localhost" || is_local_origin(known);
}

Guard::Guard(const ServerOptions& options, bool is_loopback)
    : is_loopback_(is_loopback), own_host_(host_name(options.host)) {
  if (!is_loopback && options.api_keys.empty() && !options.no_auth)
    fail(ErrorKind::invalid_argument,
         "other machines can reach --host {}: give --api-key or --api-key-file, or --no-auth to let anyone in",
         options.host);
  for (const std::string& host : options.allowed_hosts) {
    if (host.empty() || host.find('/') != std::string::npos)
      fail(ErrorKind::invalid_argument, "--allowed-host takes '*' or a name such as example.com, not '{}'", host);
    hosts_.push_back(host_name(host));
  }
  for (const std::string& origin : options.cors_origins) origins_.push_back(origin_from_flag(origin));
  if (!options.api_keys.empty()) replace_keys(options.api_keys);
}

void Guard::replace_keys(const std::vector<ApiKey>& keys) {
  constexpr size_t kMaxKeys = 10'000;
  if (keys.size() > kMaxKeys) fail(ErrorKind::invalid_argument, "there must be from 1 to {} API keys", kMaxKeys);
  std::vector<Key> known;
  for (const auto& [key, owner] : keys) {
    if (!fits_a_header(key))
      fail(ErrorKind::invalid_argument, "API key {} is empty, or has a control character or a space at an end",
           known.size() + 1);
    const Digest name = digest_of("hunch tenant\n" + key);
    std::string tenant;
    for (size_t i = 0; i < kTenantBytes; ++i) tenant += fmt::format("{:02x}", name[i]);
    const std::string shown = owner.empty() ? fmt::format("#{}", known.size() + 1) : owner;
    known.push_back({digest_of(key), {shown, std::move(tenant)}});
  }
  const std::lock_guard lock(mutex_);
  keys_ = std::move(known);
  needs_key_ = true;
}

Headers Guard::check_site(const HttpRequest& head) const {
  // A web page can point its own name at this machine, and then counts as the same origin. Its Host gives it away.
  if (const std::string host = host_name(head.header("host")); head.headers.contains("host") && !allows_host(host))
    throw Refusal(403, fmt::format("the host '{0}' is not allowed: start the server with --allowed-host {0}",
                                   host.substr(0, kMaxQuoted)));

  // A browser sends some cross-origin POSTs without asking first, so withholding the CORS headers is not enough.
  const std::string origin = lower_case(head.header("origin"));
  const bool is_listed =
      !origin.empty() && (lists(origins_, origin) || (lists(origins_, "localhost") && is_local_origin(origin)));
  if (!origin.empty() && !is_listed && !is_same_origin(head, origin))
    throw Refusal(403,
                  fmt::format("calls from the origin '{0}' are not allowed: start the server with --cors-origin {0}",
                              origin.substr(0, kMaxQuoted)));

  Headers headers;
  if (!origins_.empty()) headers.emplace_back("Vary", "Origin");
  if (is_listed) {
    headers.emplace_back("Access-Control-Allow-Origin", head.header("origin"));
    headers.emplace_back("Access-Control-Expose-Headers", "Retry-After");
  }
  return headers;
}

std::optional<HttpResponse> Guard::preflight(const HttpRequest& head) {
  if (head.method != "OPTIONS" || head.header("origin").empty()) return std::nullopt;
  Headers headers = {{"Access-Control-Allow-Methods", "GET, HEAD, POST"}, {"Access-Control-Max-Age", "600"}};
  if (const std::string_view wanted = head.header("access-control-request-headers"); !wanted.empty())
    headers.emplace_back("Access-Control-Allow-Headers", wanted);
  if (head.header("access-control-request-private-network") == "true")
    headers.emplace_back("Access-Control-Allow-Private-Network", "true");
  return HttpResponse{.status = 204, .headers = std::move(headers)};
}

Caller Guard::caller(const HttpRequest& head) const {
  const std::lock_guard lock(mutex_);
  if (!needs_key_) return {};
  const std::string_view bearer = bearer_token(head.header("authorization"));
  const std::string_view plain = head.header("x-api-key");
  if (bearer.empty() && plain.empty())
    throw Refusal(
        401, "the API key is missing: send the server's --api-key as 'Authorization: Bearer KEY' or 'x-api-key: KEY'");

  // Digests have one length, and all are compared in full, so the time taken says nothing about a key.
  const Key* match = nullptr;
  for (const Digest& offered : {digest_of(plain), digest_of(bearer)})
    for (const Key& key : keys_)
      if (CRYPTO_memcmp(offered.data(), key.digest.data(), offered.size()) == 0) match = &key;
  if (match == nullptr) throw Refusal(401, "the API key is invalid: it is none of the server's --api-key values");
  return match->caller;
}

Guard::Digest Guard::digest_of(std::string_view text) {
  Digest digest{};
  if (SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data()) == nullptr)
    fail(ErrorKind::io, "cannot compute SHA-256");
  return digest;
}

bool Guard::allows_host(const std::string& name) const {
  if (is_local(name) || name == own_host_ || lists(hosts_, name)) return true;
  return !is_loopback_ && (hosts_.empty() || is_address(name));
}

}  // namespace hunch::server

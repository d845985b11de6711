#include "distributed/ring/join.h"

#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/address.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text_file.h"
#include "distributed/ring/identity.h"

namespace hunch::ring {
namespace {

constexpr std::string_view kScheme = "hunch1://";
constexpr size_t kMaxHostBytes = 253;
constexpr size_t kMaxFileBytes = 64 << 10;

bool is_host_name(std::string_view text) {
  const auto is_allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' || c == '-' ||
           c == '_';
  };
  return !text.empty() && text.size() <= kMaxHostBytes && std::ranges::all_of(text, is_allowed);
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

void add_joins_of_file(const std::string& file, std::vector<Join>& joins) {
  std::istringstream lines(decode_text(read_file(file, kMaxFileBytes), file));
  const size_t before = joins.size();
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    const std::string_view text = trimmed(line);
    if (text.empty() || text.starts_with('#')) continue;
    try {
      joins.push_back(Join::parse(text));
    } catch (const Error& error) {
      fail(error.kind(), "{}, line {}: {}", file, number, error.what());
    }
  }
  if (joins.size() == before) fail(ErrorKind::invalid_argument, "{} holds no join string", file);
}

}  // namespace

std::optional<HostPort> HostPort::parse(std::string_view text, std::optional<int> default_port) {
  const bool is_bracketed = text.starts_with('[');
  const size_t end = is_bracketed ? text.find(']') : std::min(text.find(':'), text.size());
  if (end == std::string_view::npos || text.find('\0') != std::string_view::npos) return std::nullopt;
  HostPort parsed{std::string(is_bracketed ? text.substr(1, end - 1) : text.substr(0, end)), default_port.value_or(-1)};
  if (is_bracketed ? !is_address(parsed.host) : !is_host_name(parsed.host)) return std::nullopt;
  if (const std::string_view rest = text.substr(is_bracketed ? end + 1 : end); !rest.empty()) {
    const auto [stop, error] = std::from_chars(rest.data() + 1, rest.data() + rest.size(), parsed.port);
    if (rest[0] != ':' || error != std::errc() || stop != rest.data() + rest.size()) return std::nullopt;
  }
  if (parsed.port < 0 || parsed.port > 65535) return std::nullopt;
  if (parsed.host == "localhost") parsed.host = "127.0.0.1";  // so that no resolver decides what is loopback
  return parsed;
}

bool HostPort::is_loopback() const { return is_loopback_address(host); }

std::string HostPort::text() const { return with_port(host, port); }

void check_endpoint(const Endpoint& endpoint) {
  const std::optional<HostPort> place = HostPort::parse(endpoint.address);
  if (!place || place->port == 0 || place->text() != endpoint.address)
    fail(ErrorKind::invalid_argument, "a stage's address must be HOST:PORT");
  if (endpoint.fingerprint.empty() && !place->is_loopback()) {
    fail(ErrorKind::invalid_argument,
         "{} is not on loopback, so it needs TLS: give the whole join string that `hunch stage` printed",
         endpoint.address);
  }
  if (!endpoint.fingerprint.empty() && !is_hexadecimal(endpoint.fingerprint, kFingerprintDigits))
    fail(ErrorKind::invalid_argument, "the fingerprint of {} is damaged", endpoint.address);
}

Join Join::parse(std::string_view text) {
  text = trimmed(text);
  const bool is_secure = text.starts_with(kScheme);
  if (is_secure) text.remove_prefix(kScheme.size());
  if (!is_secure && text.starts_with("hunch") && text.find("://") != std::string_view::npos)
    fail(ErrorKind::invalid_argument, "a join string is from another version of hunch; this one reads {}...", kScheme);

  const size_t end = is_secure ? std::min(text.find('/'), text.size()) : text.size();
  const std::optional<HostPort> place = HostPort::parse(text.substr(0, end));
  if (!place) {
    fail(ErrorKind::invalid_argument,
         "a join string reads {}HOST:PORT/FINGERPRINT/SECRET, or HOST:PORT on loopback; a file is named as @FILE",
         kScheme);
  }
  Join join{{place->text()}};
  if (is_secure) {
    const std::string_view keys = text.substr(end);
    if (keys.size() != kFingerprintDigits + kKeyDigits + 2 || keys[kFingerprintDigits + 1] != '/' ||
        !is_hexadecimal(keys.substr(kFingerprintDigits + 2), kKeyDigits))
      fail(ErrorKind::invalid_argument, "the join string of {} is cut short or damaged", place->text());
    join.endpoint.fingerprint = keys.substr(1, kFingerprintDigits);
    join.secret = keys.substr(kFingerprintDigits + 2);
  }
  check_endpoint(join.endpoint);
  return join;
}

std::string Join::text() const {
  if (endpoint.fingerprint.empty()) return endpoint.address;
  return fmt::format("{}{}/{}/{}", kScheme, endpoint.address, endpoint.fingerprint, secret);
}

std::vector<Join> read_joins(std::span<const std::string> entries) {
  std::vector<Join> joins;
  for (const std::string& entry : entries) {
    if (entry.starts_with('@')) {
      add_joins_of_file(entry.substr(1), joins);
    } else {
      joins.push_back(Join::parse(entry));
    }
  }
  return joins;
}

}  // namespace hunch::ring

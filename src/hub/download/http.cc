#include "hub/download/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <ctime>
#include <exception>
#include <optional>

#include "base/error.h"
#include "base/os/certificates.h"
#include "hub/download/certificate_file.h"
#include "hub/files.h"

namespace hunch::hub {
namespace {

// The pauses double from the first to the longest, which is huggingface_hub's.
constexpr auto kFirstPause = std::chrono::milliseconds(250);
constexpr int kMaxDoublings = 5;
constexpr int kMaxWishedSeconds = 600;  // twice the hub's window for rate limits
constexpr int kRetriesOfNonsense = 3;   // a server that breaks the protocol is not merely busy
constexpr int kMaxRedirects = 10;
constexpr long kConnectSeconds = 15;
constexpr long kImpatientSeconds = 5;
constexpr long kStallBytesPerSecond = 100;
constexpr long kBufferBytes = 256 << 10;
constexpr size_t kMaxIgnoredBytes = 1 << 20;     // of headers, and of the page that comes with a redirect or a refusal
constexpr uint64_t kMaxSkippedBytes = 32 << 20;  // before a range, if the server sends the whole file

// In lower case. All are empty if the text is no HTTP address.
struct UrlParts {
  std::string scheme;
  std::string host;
  std::string origin;  // such as "https://host:443"
};

UrlParts parts_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (parsed == nullptr || curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return {};
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return lower_case(text == nullptr ? "" : text);
  };
  const std::string scheme = part(CURLUPART_SCHEME), host = part(CURLUPART_HOST);
  if (scheme != "http" && scheme != "https") return {};
  return {scheme, host, fmt::format("{}://{}:{}", scheme, host, part(CURLUPART_PORT))};
}

bool may_pass(CURLcode code) {
  return code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE &&
         code != CURLE_ABORTED_BY_CALLBACK && code != CURLE_UNSUPPORTED_PROTOCOL && code != CURLE_URL_MALFORMAT;
}

// The seconds that the server asks us to wait.
std::optional<int64_t> wished_pause(const Response& response) {
  // Such as "api";r=0;t=55: the requests that are left, and the seconds until there are more.
  int left = -1, reset = 0;
  if (response.status == 429 &&
      std::sscanf(response.header("ratelimit").c_str(), "%*[^;]; r=%9d; t=%9d", &left, &reset) == 2 && left == 0)
    return reset;
  const std::string wish = response.header("retry-after");
  int64_t seconds = 0;
  const char* end = wish.data() + wish.size();
  if (!wish.empty() && std::from_chars(wish.data(), end, seconds).ptr == end) return seconds;
  const time_t date = curl_getdate(wish.c_str(), nullptr);
  return date < 0 ? std::nullopt : std::optional<int64_t>(date - std::time(nullptr));
}

std::chrono::milliseconds pause_after(int failures, const Response& response) {
  const std::chrono::milliseconds own = kFirstPause * (1 << std::min(failures - 1, kMaxDoublings));
  const std::optional<int64_t> wish = wished_pause(response);
  if (!wish) return own;
  // One more second, since the server rounds.
  return std::max<std::chrono::milliseconds>(
      own, std::chrono::seconds(std::clamp<int64_t>(*wish, 0, kMaxWishedSeconds) + 1));
}

}  // namespace

// One request and its outcome.
struct HttpClient::Transfer {
  CURL* curl;
  bool has_shown_token = false;
  const Sink* sink;
  uint64_t offset;  // of the next byte of the body
  Response response;
  bool in_body = false;
  size_t ignored_bytes = 0;
  std::exception_ptr exception;  // carried around libcurl, which is C

  CURLcode code = CURLE_OK;
  std::string fault;  // why no answer came, or empty
  std::string redirect;
  std::string secure_host;  // whose certificate the system's store must trust

#if LIBCURL_VERSION_NUM >= 0x075000  // as on Windows
  // Runs before anything is sent, so that no token reaches an impostor.
  static int check_peer(void* context, char* /*address*/, char* /*own_address*/, int /*port*/, int /*own_port*/) {
    auto& transfer = *static_cast<Transfer*>(context);
    const curl_tlssessioninfo* session = nullptr;
    curl_easy_getinfo(transfer.curl, CURLINFO_TLS_SSL_PTR, &session);
    if (session->backend == CURLSSLBACKEND_SCHANNEL)
      transfer.fault = os::distrust_of_schannel_peer(session->internals, transfer.secure_host);
    return transfer.fault.empty() ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
  }
#endif

  bool take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) response.headers.clear();  // those were a proxy's, or an interim answer's
    if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      response.headers[lower_case(line.substr(0, colon))] = trim(line.substr(colon + 1));
    }
    return ignore(line);
  }

  bool take_body(std::string_view bytes) {
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
    if (!response.ok()) return ignore(bytes);
    if (!in_body) {
      in_body = true;
      if (response.status == 200) {
        offset = 0;
      } else if (!response.header("content-range").starts_with(fmt::format("bytes {}-", offset))) {
        fault = "the server sent the wrong part of the file";
        offset = 0;
        return false;
      }
    }
    (*sink)(offset, bytes);
    offset += bytes.size();
    return true;
  }

  bool ignore(std::string_view bytes) {
    ignored_bytes += bytes.size();
    if (ignored_bytes > kMaxIgnoredBytes) fault = "the server's headers or its error page have no end";
    return fault.empty();
  }

  template <bool (Transfer::*take)(std::string_view)>
  static size_t callback(char* data, size_t /*item_size*/, size_t size, void* context) {
    auto& transfer = *static_cast<Transfer*>(context);
    try {
      return (transfer.*take)({data, size}) ? size : 0;
    } catch (...) {
      transfer.exception = std::current_exception();
      return 0;
    }
  }
};

HttpClient::HttpClient(const HubOptions& options, const Reporter& reporter)
    : options_(options),
      reporter_(reporter),
      curl_(curl_easy_init(), curl_easy_cleanup),
      endpoint_(options.endpoint.substr(0, options.endpoint.find_last_not_of('/') + 1)),
      origin_(parts_of(endpoint_).origin) {
  if (curl_ == nullptr) fail(ErrorKind::network, "cannot start libcurl");
  if (origin_.empty()) {
    fail(ErrorKind::invalid_argument, "the hub's endpoint \"{}\" is no http:// or https:// address", options.endpoint);
  }
  if (std::ranges::any_of(trim(options.token), [](unsigned char c) { return c <= ' ' || c > '~'; })) {
    fail(ErrorKind::invalid_argument, "the hub's token has a space or a character that is not printable ASCII");
  }
}

Response HttpClient::get_text(const std::string& path, size_t max_bytes) {
  std::string text;
  // Not resumed: the text might change between two requests, and there is no hash to tell.
  Response response = get(path, 0, /*resumes=*/false, [&](uint64_t offset, std::string_view bytes) {
    if (offset + bytes.size() > max_bytes) {
      fail(ErrorKind::network, "the hub's answer to {} is larger than the limit of {} bytes", path, max_bytes);
    }
    text.resize(offset);
    text += bytes;
  });
  response.text = std::move(text);
  return response;
}

Response HttpClient::get_from(const std::string& path, uint64_t offset, const Sink& sink) {
  return get(path, offset, /*resumes=*/true, sink);
}

std::string HttpClient::get_range(const std::string& path, uint64_t first, uint64_t end) {
  struct Enough : std::exception {};  // for a server that ignores either end of the range
  std::string text;
  const auto receive = [&](uint64_t offset, std::string_view bytes) {
    if (offset + kMaxSkippedBytes < first) throw Enough();
    const uint64_t from = std::clamp(offset, first, end), to = std::clamp(offset + bytes.size(), first, end);
    text.resize(from - first);
    if (from < to) text += bytes.substr(from - offset, to - from);
    if (offset + bytes.size() > end) throw Enough();
  };
  try {
    if (first < end) get(path, first, /*resumes=*/true, receive, end);
  } catch (const Enough&) {  // the text is as long as it will get
  }
  return text;
}

Response HttpClient::get(const std::string& path, uint64_t offset, bool resumes, const Sink& sink, uint64_t end) {
  uint64_t furthest = offset;
  for (int failures = 1;; ++failures) {
    Transfer transfer = follow_redirects(endpoint_ + path, offset, end, sink);
    const long status = transfer.response.status;
    // An expired token is refused even for a public model.
    if (status == 401 && transfer.has_shown_token) {
      reporter_.notice("The hub refuses the token, from HF_TOKEN or `hf auth login`; trying without it");
      is_token_refused_ = true;
      --failures;
      continue;
    }
    if (transfer.fault.empty()) {
      if (status != 408 && status != 416 && status != 429 && status < 500) return std::move(transfer.response);
      transfer.fault = fmt::format("the server answered with status {}", status);
      if (status == 429 && !has_token()) transfer.fault += "; set HF_TOKEN for a higher rate limit";
    }
    if (resumes) offset = status == 416 ? 0 : transfer.offset;
    if (offset > furthest) {
      furthest = offset;
      failures = 1;
    }
    // We abort a transfer ourselves only when the server talks nonsense.
    const int retries =
        transfer.code == CURLE_WRITE_ERROR ? std::min(options_.retries, kRetriesOfNonsense) : options_.retries;
    if (failures > retries || !is_patient_ || !may_pass(transfer.code)) {
      // The origin, as the endpoint may hold a password.
      fail(ErrorKind::network, "cannot download {} from {}: {}", path, origin_, transfer.fault);
    }
    const std::chrono::milliseconds pause = pause_after(failures, transfer.response);
    const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(pause).count();
    reporter_.notice(
        fmt::format("Trying again{}: {}", seconds > 0 ? fmt::format(" in {} s", seconds) : "", transfer.fault));
    hub::pause(pause, reporter_);
  }
}

// Done here and not by libcurl, whose rule for which hosts see a header has changed between versions.
HttpClient::Transfer HttpClient::follow_redirects(std::string url, uint64_t offset, uint64_t end, const Sink& sink) {
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    Transfer transfer = request(url, offset, end, sink);
    if (!transfer.fault.empty() || transfer.redirect.empty()) return transfer;
    url = transfer.redirect;
    const std::string origin = parts_of(url).origin;
    if (origin.empty() || (origin_.starts_with("https:") && !origin.starts_with("https:"))) {
      fail(ErrorKind::network, "{} redirects to an unsafe address: {:.100}", origin_, url.substr(0, url.find('?')));
    }
  }
  fail(ErrorKind::network, "{} redirects more than {} times", origin_, kMaxRedirects);
}

HttpClient::Transfer HttpClient::request(const std::string& url, uint64_t offset, uint64_t end, const Sink& sink) {
  CURL* curl = curl_.get();
  Transfer transfer{.curl = curl, .sink = &sink, .offset = offset};
  std::array<char, CURL_ERROR_SIZE> message{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  const UrlParts parts = parts_of(url);
  transfer.has_shown_token = has_token() && parts.origin == origin_;
  if (transfer.has_shown_token) {
    headers.reset(curl_slist_append(nullptr, fmt::format("Authorization: Bearer {}", trim(options_.token)).c_str()));
  }

  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "hunch");
  const std::string range = fmt::format("{}-{}", offset, end > 0 ? std::to_string(end - 1) : "");
  if (offset > 0 || end > 0) curl_easy_setopt(curl, CURLOPT_RANGE, range.c_str());
  if (static const std::string certificates = find_certificates().string(); !certificates.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, certificates.c_str());
    curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, certificates.c_str());
  }
  if (!options_.ca_bundle.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, options_.ca_bundle.string().c_str());
    curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  }
#if LIBCURL_VERSION_NUM >= 0x075000
  if (options_.ca_bundle.empty() && parts.scheme == "https") {
    transfer.secure_host = parts.host;
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, &Transfer::check_peer);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, &transfer);
  }
#endif
  const long silent_seconds = is_patient_ ? options_.silent_seconds : kImpatientSeconds;
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, std::min(kConnectSeconds, silent_seconds));
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, silent_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, kStallBytesPerSecond);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kBufferBytes);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, message.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Transfer::callback<&Transfer::take_header>);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::callback<&Transfer::take_body>);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);

  if (reporter_.is_cancelled) {
    const curl_xferinfo_callback aborts = [](void* reporter, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
      return static_cast<const Reporter*>(reporter)->is_cancelled() ? 1 : 0;
    };
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, aborts);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &reporter_);
#if LIBCURL_VERSION_NUM >= 0x075700
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // or it would wait for a name server that does not answer
#endif
  }

  transfer.code = curl_easy_perform(curl);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) transfer.redirect = redirect;
  curl_easy_reset(curl);  // it holds pointers into this frame

  if (transfer.exception) std::rethrow_exception(transfer.exception);
  reporter_.throw_if_cancelled();
  if (transfer.code != CURLE_OK && transfer.fault.empty()) {
    transfer.fault = trim(message[0] != '\0' ? message.data() : curl_easy_strerror(transfer.code));
  }
  return transfer;
}

std::string encode_path(std::string_view path) {
  constexpr std::string_view kPlain = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~/";
  std::string encoded;
  for (const char c : path) {
    const bool is_plain = kPlain.find(c) != std::string_view::npos;
    encoded += is_plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return encoded;
}

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lower;
}

}  // namespace hunch::hub

#include "cli/commands/bench/peer.h"

#include <curl/curl.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/json_reader.h"

namespace hunch::cli {
namespace {

using PeerJson = nlohmann::json;

constexpr long kReadySeconds = 10;
// A server is silent until its reply is whole, so the wait grows with the tokens that it reads and writes.
constexpr long kReplySeconds = 600;
constexpr long kSecondsPerToken = 1;
constexpr size_t kMaxAnswerBytes = 16 << 20;
constexpr double kMaxFigure = 1e9;
constexpr uint64_t kSeedRange = uint64_t{1} << 31;  // servers keep 32 bits, and take -1 as a wish for a fresh seed

struct Call {
  std::string_view peer;
  const char* route;
  std::string body;  // posted, unless empty
  long seconds;
  const InterruptScope* interrupt = nullptr;

  [[noreturn]] void reject(std::string_view cause) const {
    fail(ErrorKind::network, "peer '{}', {}: {}", peer, route, cause);
  }
};

size_t append_bounded(char* data, size_t /*item_size*/, size_t size, void* context) {
  auto& answer = *static_cast<std::string*>(context);
  if (answer.size() + size > kMaxAnswerBytes) return 0;
  answer.append(data, size);  // within the reserved capacity, so nothing is thrown through libcurl
  return size;
}

int stop_if_interrupted(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return context != nullptr && static_cast<const InterruptScope*>(context)->was_interrupted() ? 1 : 0;
}

// Null where there is no such key.
const PeerJson& member(const PeerJson& object, const char* key) {
  static const PeerJson kAbsent;
  return object.contains(key) ? object[key] : kAbsent;
}

// The answer, which is null if it is not JSON.
PeerJson perform(const std::string& url, const Call& call) {
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  if (curl == nullptr) call.reject("cannot start libcurl");
  std::string answer;
  answer.reserve(kMaxAnswerBytes);

  curl_easy_setopt(curl, CURLOPT_URL, (url + call.route).c_str());
  curl_easy_setopt(curl, CURLOPT_PROXY, "");  // peers are near by, where a proxy for downloads cannot reach
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "hunch");
  if (!call.body.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call.body.c_str());
  }
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kReadySeconds);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, call.seconds);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_bounded);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &answer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, stop_if_interrupted);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, call.interrupt);

  const CURLcode code = curl_easy_perform(curl);
  if (code == CURLE_WRITE_ERROR) call.reject(fmt::format("the answer is larger than {} MiB", kMaxAnswerBytes >> 20));
  if (code != CURLE_OK) call.reject(fmt::format("no answer ({})", curl_easy_strerror(code)));
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  auto json = parse_json_or_null<PeerJson>(answer);
  if (status == 200) return json;
  const PeerJson& message = member(member(json, "error"), "message");
  call.reject(
      fmt::format("status {}{}", status, message.is_string() ? ": " + message.get<std::string>().substr(0, 200) : ""));
}

std::string completion_body(const Request& request) {
  const Sampling& sampling = request.sampling;
  const PeerJson body = {{"prompt", request.prompt},
                         {"n_predict", request.max_tokens.value_or(-1)},
                         {"seed", request.seed.value_or(0) % kSeedRange},
                         {"temperature", sampling.temperature},
                         {"top_k", sampling.top_k},
                         {"top_p", sampling.top_p},
                         {"min_p", sampling.min_p},
                         {"repeat_penalty", sampling.repeat_penalty},
                         {"frequency_penalty", sampling.frequency_penalty},
                         {"presence_penalty", sampling.presence_penalty},
                         {"repeat_last_n", sampling.penalty_window},
                         {"stream", false}};
  return body.dump();
}

Timings read_timings(const PeerJson& answer, const Call& call) {
  if (answer.is_null()) call.reject("the answer is not JSON");
  const auto figure = [&](const char* key, bool is_required) {
    const PeerJson& value = member(member(answer, "timings"), key);
    if (value.is_null() && !is_required) return 0.0;
    if (!value.is_number() || value.get<double>() < 0 || value.get<double>() > kMaxFigure)
      call.reject(fmt::format("the answer has no valid timings.{}", key));
    return value.get<double>();
  };
  Timings timings{.predicted_n = static_cast<int>(figure("predicted_n", true)),
                  .predicted_ms = figure("predicted_ms", true),
                  .draft_n = static_cast<int>(figure("draft_n", false)),
                  .draft_n_accepted = static_cast<int>(figure("draft_n_accepted", false))};
  // Servers do not report passes, but each gives one token beside the accepted ones.
  timings.passes = std::max(timings.predicted_n - timings.draft_n_accepted, 1);
  return timings;
}

}  // namespace

Peer::Peer(std::string_view flag) {
  // The last '=' before the URL, since a name may quote settings such as "n_max=3".
  const size_t split = std::min(flag.find("=http://"), flag.find("=https://"));
  if (split == 0 || split == std::string_view::npos)
    fail(ErrorKind::invalid_argument, "--peer takes NAME=URL, with a URL that starts with http:// or https://");
  name_ = flag.substr(0, split);
  url_ = flag.substr(split + 1, flag.find_last_not_of('/') - split);
}

void Peer::check_ready() const { perform(url_, {name_, "/health", "", kReadySeconds}); }

std::optional<Timings> Peer::complete(const Request& request, const InterruptScope& interrupt) const {
  const long tokens = static_cast<long>(request.prompt.size()) + request.max_tokens.value_or(0);
  const Call call{name_, "/completion", completion_body(request), kReplySeconds + kSecondsPerToken * tokens,
                  &interrupt};
  try {
    return read_timings(perform(url_, call), call);
  } catch (const Error&) {
    if (interrupt.was_interrupted()) return std::nullopt;  // the same Ctrl-C may have ended the server
    throw;
  }
}

}  // namespace hunch::cli

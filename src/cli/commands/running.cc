#include "cli/commands/running.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ctime>
#include <memory>

#include "base/address.h"
#include "base/error.h"
#include "base/os/calendar.h"
#include "base/size_text.h"
#include "cli/terminal/terminal.h"
#include "cli/time_text.h"
#include "server/fields.h"
#include "server/pool/model_names.h"
#include "server/refusal.h"

namespace hunch::cli {
namespace {

constexpr long kSecondsForServer = 30;
constexpr size_t kMaxBytesFromServer = 1 << 20;

std::string url_of(const ServerAddress& address) {
  // A server that listens everywhere is also on loopback.
  const std::string host = address.host == "0.0.0.0" ? "127.0.0.1" : address.host == "::" ? "::1" : address.host;
  if (host.empty() || host.find_first_of("/@?# ") != std::string::npos || std::ranges::count(host, ':') == 1)
    fail(ErrorKind::invalid_argument, "--host takes a name or an address, and --port the port");
  return "http://" + with_port(host, address.port);
}

size_t keep_server_bytes(char* data, size_t /*item_size*/, size_t size, void* context) {
  auto& text = *static_cast<std::string*>(context);
  if (text.size() + size > kMaxBytesFromServer) return 0;
  text.append(data, size);  // within the reserved capacity, so nothing is thrown through libcurl
  return size;
}

// A GET, or with a body a POST. Throws the server's own message if it refuses.
server::Json ask_server(const ServerAddress& address, const char* path, const std::string& body = {}) {
  const std::string url = url_of(address);
  const std::string key = address.api_key.substr(0, address.api_key.find(','));  // `hunch serve` takes a list
  if (key.find_first_of("\r\n") != std::string::npos) fail(ErrorKind::invalid_argument, "--api-key has a line break");
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> authorization(
      key.empty() ? nullptr : curl_slist_append(nullptr, ("Authorization: Bearer " + key).c_str()),
      curl_slist_free_all);
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  if (!curl) fail(ErrorKind::network, "cannot start libcurl");
  std::string text;
  text.reserve(kMaxBytesFromServer);
  curl_easy_setopt(curl.get(), CURLOPT_URL, (url + path).c_str());
  curl_easy_setopt(curl.get(), CURLOPT_PROXY, "");  // a proxy for downloads would see the key, and miss this machine
  curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, authorization.get());
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT, kSecondsForServer);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, keep_server_bytes);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &text);
  if (!body.empty()) curl_easy_setopt(curl.get(), CURLOPT_POSTFIELDS, body.c_str());
  if (const CURLcode code = curl_easy_perform(curl.get()); code != CURLE_OK) {
    fail(ErrorKind::network, "no server answers at {} ({}): start `hunch serve`, or give its --host and --port", url,
         curl_easy_strerror(code));
  }
  long status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  server::Json answer = server::read_json(text, "its answer");
  if (status != 200) fail(ErrorKind::network, "{} refuses: {}", url, server::Field(answer)["error"].text());
  return answer;
}

// An answer of the wrong shape throws a Refusal, and is another program's.
template <class Work>
int with_server(const ServerAddress& address, const Work& work) {
  try {
    work();
    return 0;
  } catch (const server::Refusal& refusal) {
    fail(ErrorKind::network, "the server at {} does not answer as `hunch serve` does: {}", url_of(address),
         refusal.what());
  }
}

std::string time_until(const server::Field& expiry) {
  constexpr double kMinute = 60, kHour = 60 * kMinute, kTenYears = 3650 * 24 * kHour;
  std::optional<LeadingTime> time = leading_time(expiry.text());
  if (!time) expiry.refuse("must be a time");
  const double seconds = std::difftime(os::from_utc(time->parts), std::time(nullptr));
  if (seconds > kTenYears) return "forever";
  if (seconds <= 0) return "its requests end";
  if (seconds < 2 * kMinute) return fmt::format("{:.0f} s from now", seconds);
  if (seconds < 2 * kHour) return fmt::format("{:.0f} minutes from now", seconds / kMinute);
  return fmt::format("{:.0f} hours from now", seconds / kHour);
}

std::string table_of_loaded(const std::vector<server::Field>& models) {
  size_t name_width = 4, device_width = 6;
  for (const server::Field& model : models) {
    name_width = std::max(name_width, model["name"].text().size());
    device_width = std::max(device_width, model["device"].text().size());
  }
  const auto row = [&](const std::string& name, const std::string& size, const std::string& device,
                       const std::string& context, const std::string& until) {
    std::string line =
        fmt::format("{:<{}}  {:>8}  {:<{}}  {:>7}  {}", name, name_width, size, device, device_width, context, until);
    std::ranges::replace(line, '\n', ' ');
    return line + '\n';
  };
  std::string text = row("NAME", "MEMORY", "DEVICE", "CONTEXT", "UNTIL");
  for (const server::Field& model : models) {
    text += row(model["name"].text(), size_text(model["size"].integer().value_or(0)), model["device"].text(),
                std::to_string(model["context_length"].count().value_or(0)), time_until(model["expires_at"]));
  }
  return text;
}

std::vector<std::string> loaded_names(const ServerAddress& address) {
  const server::Json answer = ask_server(address, "/api/ps");
  std::vector<std::string> names;
  for (const server::Field& model : server::Field(answer)["models"].required().items())
    names.push_back(model["name"].text());
  return names;
}

std::string model_to_stop(const std::string& asked, const std::vector<std::string>& loaded) {
  std::vector<server::ModelName> names;
  names.reserve(loaded.size());
  for (const std::string& name : loaded) names.push_back({name, name});
  const std::set<std::string> meant =
      asked.empty() ? std::set(loaded.begin(), loaded.end()) : server::models_meant_by(asked, names);
  if (meant.size() > 1) fail(ErrorKind::invalid_argument, "name the model to unload: {}", fmt::join(meant, ", "));
  if (meant.empty() && loaded.empty()) fail(ErrorKind::not_found, "{} is not loaded, nor is any other model", asked);
  if (meant.empty()) fail(ErrorKind::not_found, "{} is not loaded; the server has {}", asked, fmt::join(loaded, ", "));
  return *meant.begin();
}

}  // namespace

int execute(const PsCommand& command) {
  return with_server(command.server, [&] {
    const server::Json answer = ask_server(command.server, "/api/ps");
    const std::vector<server::Field> models = server::Field(answer)["models"].required().items();
    if (command.json) return print_text(server::write_json(answer) + '\n');
    if (models.empty()) return print_notice("No model is loaded. The next request loads one.");
    print_text(table_of_loaded(models));
  });
}

int execute(const StopCommand& command) {
  return with_server(command.server, [&] {
    const std::vector<std::string> loaded = loaded_names(command.server);
    if (loaded.empty() && command.model.empty()) return print_notice("No model is loaded.");
    const std::string model = model_to_stop(command.model, loaded);
    ask_server(command.server, "/api/generate", server::write_json({{"model", model}, {"keep_alive", 0}}));
    const bool is_busy = std::ranges::count(loaded_names(command.server), model) > 0;
    print_notice(is_busy ? fmt::format("{} will be unloaded when its requests end", model) : "Unloaded " + model);
  });
}

}  // namespace hunch::cli

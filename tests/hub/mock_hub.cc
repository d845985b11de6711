#include "hub/mock_hub.h"

#include <fmt/core.h>
#include <httplib.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "hub/digest.h"

namespace hunch::test {
namespace {

bool is_lfs(std::string_view name) { return name.ends_with(".safetensors") || name.ends_with(".gguf"); }

void send(const MockHub::Reply& reply, httplib::Response& response) {
  response.status = reply.status;
  for (const auto& [name, value] : reply.headers) response.set_header(name, value);
  if (reply.cut_after >= reply.body.size()) return response.set_content(reply.body, "application/octet-stream");
  response.set_content_provider(
      reply.body.size(), "application/octet-stream",
      [start = reply.body.substr(0, reply.cut_after)](size_t, size_t, httplib::DataSink& sink) {
        sink.write(start.data(), start.size());
        return false;
      });
}

}  // namespace

struct MockHub::Server {
  httplib::Server http;
  int port = 0;
  std::thread thread;
  std::mutex mutex;
  std::vector<Request> requests;
};

MockHub::MockHub() : server_(std::make_unique<Server>()) {
  setenv("no_proxy", "127.0.0.1", 1);  // libcurl would send even these requests to the user's proxy
  server_->http.set_pre_routing_handler([this](const httplib::Request& raw, httplib::Response& response) {
    const_cast<httplib::Request&>(raw).ranges.clear();  // or the library would cut the reply a second time
    const std::lock_guard lock(server_->mutex);
    const Request request{raw.path, raw.get_header_value("Authorization"), raw.get_header_value("Range")};
    server_->requests.push_back(request);
    Reply reply = answer(request, std::stoul('0' + raw.get_param_value("cursor")));
    if (tamper) tamper(request, reply);
    server_->requests.back().bytes_sent = reply.body.size();
    send(reply, response);
    return httplib::Server::HandlerResponse::Handled;
  });
  server_->http.set_tcp_nodelay(true);
  server_->port = server_->http.bind_to_any_port("127.0.0.1");
  if (server_->port < 0) throw std::runtime_error("cannot listen on loopback");
  server_->thread = std::thread([this] { server_->http.listen_after_bind(); });
  while (!server_->http.is_running()) std::this_thread::yield();  // until then, `stop` would do nothing
}

MockHub::~MockHub() {
  server_->http.stop();
  server_->thread.join();
}

std::string MockHub::url() const { return fmt::format("http://127.0.0.1:{}", server_->port); }

std::vector<MockHub::Request> MockHub::take_requests() {
  const std::lock_guard lock(server_->mutex);
  return std::exchange(server_->requests, {});
}

std::string MockHub::hash(const std::string& name) const {
  using hub::Digest;
  const std::string& bytes = files.at(name);
  if (is_lfs(name)) return Digest(Digest::Algorithm::sha256).add(bytes).finish();
  return Digest(Digest::Algorithm::sha1).add("blob " + std::to_string(bytes.size()) + '\0').add(bytes).finish();
}

MockHub::Reply MockHub::list(size_t first) const {
  Reply reply{.body = R"([{"type": "directory", "path": "onnx"})"};
  size_t index = 0;
  for (const auto& [name, bytes] : files) {
    if (index++ < first || index > first + page_size) continue;
    std::string content = fmt::format(R"("oid": "{}", "size": {})", hash(name), bytes.size());
    if (is_lfs(name)) content = fmt::format(R"("oid": "{}", "lfs": {{{}}})", std::string(40, '0'), content);
    reply.body += fmt::format(R"(, {{"type": "file", "path": "{}", {}}})", name, content);
  }
  reply.body += ']';
  if (first + page_size < files.size()) {
    reply.headers["Link"] =
        fmt::format("<{}/api/models/{}/tree/{}?cursor={}>; rel=\"next\"", url(), repository, commit, first + page_size);
  }
  return reply;
}

MockHub::Reply MockHub::answer(const Request& request, size_t cursor) const {
  const std::string api = "/api/models/" + repository;
  if (request.path == api + "/revision/main" || request.path == api) return {.body = R"({"sha": ")" + commit + "\"}"};
  if (request.path == api + "/tree/" + commit) return list(cursor);
  const std::string prefix = fmt::format("/{}/resolve/{}/", repository, commit);
  if (!request.path.starts_with(prefix)) return {.status = 401, .body = "Invalid username or password."};
  const auto file = files.find(request.path.substr(prefix.size()));
  if (file == files.end()) return {.status = 404};
  const std::string& bytes = file->second;
  if (request.range.empty() || !honours_ranges) return {.body = bytes};
  const size_t first = std::stoul(request.range.substr(request.range.find('=') + 1));
  const std::string wanted = request.range.substr(request.range.find('-') + 1);
  const size_t last = std::min(wanted.empty() ? SIZE_MAX : std::stoul(wanted), bytes.size() - 1);
  return {206,
          bytes.substr(first, last + 1 - first),
          {{"Content-Range", fmt::format("bytes {}-{}/{}", first, last, bytes.size())}}};
}

}  // namespace hunch::test

#include <fmt/core.h>

#include <chrono>
#include <thread>

#include "base/os/signals.h"
#include "base/system.h"
#include "cli/commands/commands.h"
#include "cli/commands/serve/models.h"
#include "cli/commands/serve/options.h"
#include "cli/environment.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {
namespace {

void reread_keys(const ServeCommand& command, server::Server& server) {
  try {
    const std::vector<server::ApiKey> keys = api_keys(command, KeyReading::again);
    server.replace_keys(keys);
    print_log_line(fmt::format("The API keys have been read again{}.", keys.empty() ? ", and none is left" : ""));
  } catch (const std::exception& error) {
    print_log_line(fmt::format("Keeping the earlier API keys: {}", error.what()));
  }
}

bool becomes_idle(const server::Server& server, std::chrono::seconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!server.is_idle()) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

void drain(server::Server& server, server::ModelPool& models, std::chrono::seconds limit) {
  // For clients to read their errors. Together with the default drain, it is within the 30 s that Kubernetes allows.
  constexpr auto kTimeForErrors = std::chrono::seconds(2);
  server.start_draining();
  if (server.is_idle()) return;
  print_log_line(
      fmt::format("Stopping: open requests have {} s to finish. A second signal stops at once.", limit.count()));
  if (becomes_idle(server, limit)) return;
  print_log_line("The time is up: the open requests end with an error.");
  server.refuse_unanswered();
  models.fail_requests();
  becomes_idle(server, kTimeForErrors);
}

}  // namespace

int execute(const ServeCommand& command) {
  os::survive_closed_pipes();  // the server outlives a reader of its log
  os::share_one_heap();
  os::StopSignal stop;
  override_hub_options(command.hf_token, command.offline);
  if (!command.api_key_files.empty()) stop.catch_hangups();
  ServePlan plan(command);

  std::unique_ptr<server::ModelPool> models;  // outlives the server, whose routes use it
  {
    server::ServerOptions options = server_options(command);
    options.memory = plan.request_memory;
    plan.is_shared = server::is_shared(options);
    server::Server server(std::move(options));
    print_notice(fmt::format("Listening on {}", server.url()));
    for (const std::string& warning : command.warnings) print_notice("Warning: " + warning);
    models = open_models(std::move(plan));

    stop.catch_one();
    server.serve(*models);
    while (stop.wait() == os::StopSignal::Kind::hangup) reread_keys(command, server);
    drain(server, *models, std::chrono::seconds(command.drain_seconds));
  }
  models->stop_and_save();
  return 0;
}

}  // namespace hunch::cli

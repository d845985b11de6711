#include <fmt/core.h>

#include <chrono>
#include <thread>

#include "cli/commands.h"
#include "cli/environment.h"
#include "cli/serve_models.h"
#include "cli/serve_options.h"
#include "cli/stop_signal.h"
#include "cli/terminal.h"

namespace hunch::cli {
namespace {

void reread_keys(const ServeCommand& command, server::Server& server) {
  try {
    server.replace_keys(api_keys(command));
    print_log_line("The API keys have been read again.");
  } catch (const Error& error) {
    print_log_line(fmt::format("Keeping the earlier API keys: {}", error.what()));
  }
}

void drain(server::Server& server, std::chrono::seconds limit) {
  using Clock = std::chrono::steady_clock;
  server.start_draining();
  if (server.is_idle()) return;
  print_log_line(
      fmt::format("Stopping: open requests have {} s to finish. A second signal stops at once.", limit.count()));
  const Clock::time_point deadline = Clock::now() + limit;
  while (!server.is_idle()) {
    if (Clock::now() >= deadline) return print_log_line("The time is up: closing the open requests.");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace

int execute(const ServeCommand& command) {
  std::signal(SIGPIPE, SIG_IGN);  // the server outlives a reader of its log
  StopSignal stop;
  override_hub_options(command.hf_token, command.offline);
  if (!command.api_key_files.empty()) stop.catch_hangups();
  ServePlan plan(command);

  std::unique_ptr<server::ModelPool> models;  // outlives the server, whose routes use it
  {
    server::Server server(server_options(command));
    print_notice(fmt::format("Listening on {}", server.url()));
    for (const std::string& warning : command.warnings) print_notice("Warning: " + warning);
    models = open_models(std::move(plan));

    stop.catch_one();
    server.serve(*models);
    while (stop.wait() == StopSignal::Kind::hangup) reread_keys(command, server);
    drain(server, std::chrono::seconds(command.drain_seconds));
  }
  models->stop_and_save();
  return 0;
}

}  // namespace hunch::cli

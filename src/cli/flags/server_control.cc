#include "cli/flags/common.h"
#include "cli/flags/subcommands.h"

namespace hunch::cli {
namespace {

// The variables are those that `hunch serve` reads, so that one environment serves both.
void add_server_address(CLI::App& app, ServerAddress& server) {
  app.add_option("--host", server.host, "The server's")->envname("LLAMA_ARG_HOST")->capture_default_str();
  app.add_option("--port", server.port, "The server's")
      ->envname("LLAMA_ARG_PORT")
      ->check(CLI::Range(1, 65535))
      ->capture_default_str();
  app.add_option("--api-key", server.api_key, "If the server asks for one")->envname("LLAMA_API_KEY");
}

}  // namespace

CLI::App* add_ps(CLI::App& parent, PsCommand& ps) {
  CLI::App& app = *parent.add_subcommand("ps", "Show the models that a running server has loaded");
  add_server_address(app, ps.server);
  app.add_flag("--json", ps.json, "Print one JSON object");
  app.footer("Example:\n  hunch ps --port 8080");
  return &app;
}

CLI::App* add_stop(CLI::App& parent, StopCommand& stop) {
  CLI::App& app = *parent.add_subcommand("stop", "Unload a model from a running server, which goes on");
  app.add_option("model", stop.model, "A name from `hunch ps` (default: the only one)");
  add_server_address(app, stop.server);
  app.footer("Example:\n  hunch stop smollm2-360m-instruct");
  return &app;
}

}  // namespace hunch::cli

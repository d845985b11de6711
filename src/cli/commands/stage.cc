#include <fmt/core.h>

#include "base/file.h"
#include "base/os/signals.h"
#include "cli/commands/commands.h"
#include "cli/environment.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {
namespace {

StageServer start_stage(const StageCommand& command, StageServerOptions options) {
  const EngineOptions engine = with_tuning(command.engine);
  if (!command.model.name.empty()) {
    // Without a Modelfile, since the coordinator chooses the context and samples.
    return {for_generation(open_model_file(model_file(command.model))), engine, options};
  }
  if (engine.key_cache != CacheType::f16 || engine.value_cache != CacheType::f16)
    print_notice("Warning: without -m, a stage takes the coordinator's cache types, and not -ctk or -ctv");
  if (options.layers_folder.empty()) options.layers_folder = hub_options().cache / "layers";
  return {engine, options};
}

}  // namespace

int execute(const StageCommand& command) {
  os::survive_closed_pipes();  // the stage outlives a reader of its log
  os::StopSignal stop;
  StageServerOptions options = command.server;
  options.log = print_log_line;
  // One for each port, so that two stages on a machine do not share a secret.
  const std::string port = options.listen.substr(options.listen.rfind(':') + 1);
  options.identity_file = command.identity_file.value_or(state_folder() / fmt::format("stage-{}.identity", port));

  const StageServer server = start_stage(command, options);
  stop.catch_one();
  if (command.join_file) {
    OutputFile file(*command.join_file, OutputFile::Readers::owner);
    file.write(server.join_string() + "\n");
    file.commit();
    print_notice(fmt::format("Listening on {}. The join string is in {}", server.address(), *command.join_file));
  } else {
    print_notice(fmt::format("Listening on {}. Give the coordinator this, after --stage:", server.address()));
    print_text(server.join_string() + "\n");
  }
  stop.wait();
  return 0;
}

}  // namespace hunch::cli

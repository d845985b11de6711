#include <fmt/core.h>

#include "cli/commands/commands.h"
#include "cli/environment.h"
#include "cli/model_names.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {

int execute(const ConvertCommand& command) {
  with_full_name(command.model.name, [&](const std::string& name) {
    convert_model(name, command.output, command.type, hub_options(), terminal_reporter(), command.model.adapters);
  });
  print_notice(fmt::format("Wrote {}", command.output));
  return 0;
}

}  // namespace hunch::cli

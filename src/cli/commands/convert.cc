#include <fmt/core.h>

#include "cli/commands/commands.h"
#include "cli/environment.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {

int execute(const ConvertCommand& command) {
  convert_adapted_model(command.model.name, command.model.adapters, command.output, command.type, hub_options(),
                        terminal_reporter());
  print_notice(fmt::format("Wrote {}", command.output));
  return 0;
}

}  // namespace hunch::cli

#pragma once

#include "cli/commands/commands.h"

namespace hunch::cli {

struct EmbedCommand {
  ModelChoice model{.name = ""};
  std::vector<std::string> words;  // the texts; without -m, the first is the model
  std::optional<std::string> file;
  std::optional<std::string> query;  // to rank the texts for
  EngineOptions engine;
  PassageOptions passages;
  std::optional<int> dimensions;
  std::optional<bool> normalizes;
};

int execute(const EmbedCommand& command);

}  // namespace hunch::cli

#pragma once

#include <span>
#include <string>

#include "cli/commands/commands.h"

namespace hunch::cli {

struct TeachCommand {
  ModelChoice model;
  std::optional<std::string> file;
  TeachOptions options;  // without the lessons, the sampling and the seed
  SamplingFlags sampling{.temperature = 0};
  std::optional<uint64_t> seed = 0;
  std::optional<double> minutes;
  std::optional<std::string> check_file;
};

int execute(const TeachCommand& command);

// Replaces this process with the Python trainer, or throws.
[[noreturn]] void execute_trainer(std::span<const std::string> arguments);

}  // namespace hunch::cli

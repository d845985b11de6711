#pragma once

#include <CLI/CLI.hpp>

#include "cli/teach.h"

// CLI11 compiles slowly. The files that use it are named main*, which keeps them together in a batch of the build.
namespace hunch::cli {

template <class T>
CLI::Option* add_optional(CLI::App& app, const std::string& name, std::optional<T>& field, const std::string& help) {
  return app.add_option_function<T>(
      name, [&field](const T& value) { field = value; }, help);
}

// Flags that several subcommands have.
void add_machine_flags(CLI::App& app, ModelChoice& model, EngineOptions& engine);
void add_memory_flag(CLI::App& app, EngineOptions& engine);
void add_sampling_flags(CLI::App& parent, SamplingFlags& flags, std::optional<uint64_t>& seed);
std::optional<std::vector<std::string>> parse_drafters(const std::string& list);

CLI::App* add_teach(CLI::App& parent, TeachCommand& command);
// Only for the list of subcommands: the trainer reads its own arguments.
void add_train(CLI::App& parent);

}  // namespace hunch::cli

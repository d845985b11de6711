#pragma once

#include <CLI/CLI.hpp>

#include <climits>
#include <map>

#include "base/expect.h"
#include "cli/commands/commands.h"

// Flags that several subcommands have.
namespace hunch::cli {

inline constexpr const char* kModelHelp =
    "A GGUF file, a safetensors folder, owner/repo[:Q4_K_M], or a name from `hunch list`";
inline constexpr const char* kSpeculationGroup = "Speculation (changes only the speed, and tunes itself)";

template <class T>
CLI::Option* add_optional(CLI::App& app, const std::string& name, std::optional<T>& field, const std::string& help) {
  return app.add_option_function<T>(
      name, [&field](const T& value) { field = value; }, help);
}

template <class Field, class T>
void add_choice(CLI::App& app, const std::string& name, Field& field, const std::map<std::string, T>& choices,
                const std::string& help) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  app.add_option_function<std::string>(
         name, [&field, choices](const std::string& value) { field = choices.at(value); }, help)
      ->transform(CLI::IsMember(names, CLI::ignore_case));
}

CLI::Option* add_repeatable(CLI::App& app, const std::string& name, std::vector<std::string>& values,
                            const std::string& help);

void add_machine_flags(CLI::App& app, ModelChoice& model, EngineOptions& engine);
void add_adapter_flags(CLI::App& app, std::vector<Adapter>& adapters);
void add_projector_flags(CLI::App& app, std::optional<std::filesystem::path>& projector);
void add_engine_flags(CLI::App& app, EngineOptions& engine);
void add_memory_flag(CLI::App& app, EngineOptions& engine);
void add_cache_folder_flags(CLI::App& app, EngineOptions& engine);
void add_sampling_flags(CLI::App& parent, SamplingFlags& flags, std::optional<uint64_t>& seed);
CLI::Option* add_layers_flag(CLI::App& app, StageOptions& stages);
void add_ring_flags(CLI::App& app, StageOptions& stages);
void add_speculation_flags(CLI::App& app, EngineOptions& engine, SpeculationFlags& flags);
void add_learning_flags(CLI::App& app, EngineOptions& engine, SpeculationFlags& flags);

const CLI::App* subcommand_named(const CLI::App& app, const std::string& name);  // or null
// For one of llama.cpp's spellings such as -ngl, the flag of `app` that it stands for. Any other word stays as it is.
std::string parser_spelling(const CLI::App& app, const std::string& word);
std::optional<uint64_t> parse_seed(const std::string& text);
std::optional<std::vector<std::string>> parse_drafters(const std::string& list);

// The flag gives MiB, and the field gets bytes.
template <class Bytes>
CLI::Option* add_size(CLI::App& app, const char* name, Bytes& field, const char* help) {
  const auto set = [name, &field](int mebibytes) {
    expect_within(name, mebibytes, 1, INT_MAX);
    field = static_cast<uint64_t>(mebibytes) << 20;
  };
  return app.add_option_function<int>(name, set, help);
}

}  // namespace hunch::cli

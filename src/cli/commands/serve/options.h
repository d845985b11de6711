#pragma once

#include <optional>
#include <string>

#include "cli/commands/commands.h"
#include "server/server.h"

// What the flags of `hunch serve` mean for each part. These throw for a wrong value.
namespace hunch::cli {

inline constexpr uint64_t kMebibyte = 1 << 20;

enum class KeyReading { first, again };
// Reads the key files.
std::vector<server::ApiKey> api_keys(const ServeCommand& command, KeyReading reading);
server::ServerOptions server_options(const ServeCommand& command);
// Without a draft model or a default memory budget.
EngineOptions engine_options(const ServeCommand& command);
// For resolve_model.
std::string model_name(const ServeCommand& command);
// The name under which clients see a model. `alias` is a list between commas, and may be empty.
std::string shown_name(const std::string& name, const std::string& alias);
// In place of the model's own.
std::optional<std::string> chat_template(const ServeCommand& command);
// With the logit bias alone for sampling, whose defaults are the model's.
server::Settings reply_settings(const ServeCommand& command);

}  // namespace hunch::cli

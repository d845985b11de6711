#pragma once

#include <memory>

#include "cli/commands/commands.h"
#include "server/pool/model_pool.h"

namespace hunch::cli {

// What the flags say, checked before a download that a wrong one would waste.
struct ServePlan {
  explicit ServePlan(const ServeCommand& flags);

  const ServeCommand& command;
  EngineOptions engine;
  std::optional<std::string> source;  // of the chat template
  server::Settings settings;
  bool is_shared = false;  // as server::is_shared
  std::shared_ptr<server::MemoryBudget> request_memory;
};

// Loads the default models, says so, and offers the others that the command allows. The command outlives the pool.
std::unique_ptr<server::ModelPool> open_models(ServePlan plan);

}  // namespace hunch::cli

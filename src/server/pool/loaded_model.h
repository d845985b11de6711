#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "server/refusal.h"
#include "server/served.h"
#include "server/service.h"

namespace hunch::server {

// All that it takes to serve a model. It holds no weights.
struct ModelConfig {
  Model model;
  EngineOptions engine;
  ChatFormat chat;
  Settings settings;
  std::filesystem::path file;
};

// A model, its engine and the engine's thread. The thread stops first, since its requests refer to the other members.
class LoadedModel {
 public:
  LoadedModel(const ModelConfig& config, SharedResources& shared)
      : engine_(config.model, config.engine),
        service_(checked_service(config, shared)),
        served_{config.model, Tokenizer(config.model), config.chat, *service_, config.settings} {}
  ~LoadedModel() { service_.reset(); }

  const Served& served() const { return served_; }
  EngineService& service() { return *service_; }

  // Fails the unfinished requests. Throws as Engine::save.
  void stop_and_save() {
    service_.reset();
    engine_.save();
  }

 private:
  std::unique_ptr<EngineService> checked_service(const ModelConfig& config, SharedResources& shared) {
    if (config.model.purpose() == Purpose::generation)
      engine_.check({.prompt = {0}, .sampling = config.settings.sampling});
    return start_service(engine_, config.engine.slots, shared);
  }

  Engine engine_;
  std::unique_ptr<EngineService> service_;
  Served served_;
};

// Stands in for an unloaded model, for routes that only describe it. It refuses to generate.
class SleepingModel final : private Generator {
 public:
  explicit SleepingModel(const Served& awake)
      : context_(awake.generator.context()),
        status_(awake.generator.status()),
        served_{awake.model, awake.tokenizer, awake.chat, *this, awake.settings, /*is_sleeping=*/true} {}

  const Served& served() const { return served_; }

 private:
  void submit_all(std::vector<Submission> /*submissions*/) override { throw Refusal(503, "the model is not loaded"); }
  int context() const override { return context_; }
  EngineStatus status() const override { return status_; }

  int context_;
  EngineStatus status_;
  Served served_;
};

}  // namespace hunch::server

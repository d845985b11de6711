#pragma once

#include <memory>
#include <optional>
#include <string>

#include "server/refusal.h"
#include "server/served.h"
#include "server/service.h"

namespace hunch::server {

// All that it takes to serve a model. It holds no weights.
struct Recipe {
  Model model;
  EngineOptions engine;
  ChatFormat chat;
  Settings settings;
};

// A model at work. Its members end in the order that they need: the engine's thread, then all that requests refer to.
class LoadedModel {
 public:
  LoadedModel(const Recipe& recipe, Commons& commons)
      : engine_(recipe.model, recipe.engine),
        service_(checked_service(recipe, commons)),
        served_{recipe.model, Tokenizer(recipe.model), recipe.chat, *service_, recipe.settings} {}
  ~LoadedModel() { service_.reset(); }

  const Served& served() const { return served_; }
  EngineService& service() { return *service_; }

  // Fails the unfinished requests. Throws as Engine::save.
  void stop_and_save() {
    service_.reset();
    engine_.save();
  }

 private:
  std::unique_ptr<EngineService> checked_service(const Recipe& recipe, Commons& commons) {
    engine_.check({.prompt = {0}, .sampling = recipe.settings.sampling});
    return start_service(engine_, recipe.engine.slots, commons);
  }

  Engine engine_;
  std::unique_ptr<EngineService> service_;
  Served served_;
};

// Tells of a model while it is not loaded, and answers no prompt.
class SleepingModel final : private Generator {
 public:
  explicit SleepingModel(const Served& awake)
      : context_(awake.generator.context()),
        status_(awake.generator.status()),
        served_{awake.model, awake.tokenizer, awake.chat, *this, awake.settings, /*is_sleeping=*/true} {}

  const Served& served() const { return served_; }

 private:
  void submit(Request /*request*/, std::shared_ptr<Listener> /*listener*/) override {
    throw Refusal(503, "the model is not loaded");
  }
  int context() const override { return context_; }
  EngineStatus status() const override { return status_; }

  int context_;
  EngineStatus status_;
  Served served_;
};

}  // namespace hunch::server

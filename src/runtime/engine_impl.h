#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hunch/engine.h"

namespace hunch {

// What is behind an Engine, whose calls these are: a model that generates, or one that embeds.
struct Engine::Impl {
  virtual ~Impl() = default;

  virtual RequestId submit(Request request) = 0;
  virtual void check(const Request& request) const = 0;
  virtual bool step() = 0;
  virtual void cancel(RequestId id) = 0;
  virtual std::optional<Reply> take_reply(RequestId id) = 0;
  virtual void share_memory(uint64_t cache_bytes, bool is_held) = 0;
  virtual int context() const = 0;
  virtual EngineStatus status() const = 0;
  virtual std::map<std::string, std::vector<Statistic>> drafter_statistics() const { return {}; }
  virtual void save() {}
};

std::unique_ptr<Engine::Impl> open_generating_engine(const Model& model, const EngineOptions& options);
std::unique_ptr<Engine::Impl> open_embedding_engine(const Model& model, const EngineOptions& options);

}  // namespace hunch

#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "server/call.h"

namespace hunch::server {

inline constexpr size_t kMaxModelNameBytes = 1024;  // A longer one is no model's, whole or cut.

// A request that has passed the guard and has been parsed, but has no model yet.
struct Arrival {
  // Throws a 400 unless the body is a JSON object, or the request a GET.
  Arrival(Catalog& models, std::shared_ptr<Exchange> request, std::string caller);

  Field body() const { return Field(*json); }
  // The body's `model`, or else the query's.
  std::string model_name() const;
  // Calls `run` once the model is loaded, perhaps on another thread. What that throws becomes the response. A
  // model with another purpose gets a 400.
  void with_model(std::string model, std::optional<Purpose> purpose, std::function<void(const Visit&)> run,
                  std::optional<KeepAlive> keep_alive = std::nullopt) const;

  Catalog& catalog;
  std::shared_ptr<Exchange> exchange;
  std::string tenant;
  std::shared_ptr<const Json> json;
};

}  // namespace hunch::server

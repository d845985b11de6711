#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/pool/model_card.h"
#include "server/served.h"

namespace hunch::server {

class ModelStore;

// How long a model stays loaded after its last use.
using KeepAlive = std::chrono::milliseconds;
inline constexpr KeepAlive kForever = std::chrono::years(100);  // which a clock's nanoseconds can still count

// Keeps a model loaded.
using Lease = std::shared_ptr<const Served>;

struct Listing {
  std::string name;
  bool is_loaded = false;
  // 0 until the model has been loaded once.
  int vocabulary = 0;
  int context = 0;
  int trained_context = 0;
  Purpose purpose = Purpose::generation;  // also while it is unknown
  bool sees_images = false;
};

struct RunningModel {
  std::string name;
  std::shared_ptr<const ModelCard> card;
  int context = 0;
  std::string device;
  uint64_t host_bytes = 0;    // of its weights, its scratch memory and its KV cache so far
  uint64_t device_bytes = 0;  // of the weights that a GPU holds
  KeepAlive time_left{};      // if no request uses it any more
};

// A request that needs a model.
struct Claim {
  std::string model;  // as the client names it
  std::optional<Purpose> purpose;
  std::string tenant;
  bool only_looks = false;              // so it neither wakes the default model nor keeps any awake
  std::optional<KeepAlive> keep_alive;  // replaces the server's idle limit for this tenant, until the model is unloaded
  std::function<bool()> is_gone;
  // One of them is called, unless the client has gone: at once, or from another thread when the model has loaded.
  std::function<void(Lease)> on_ready;
  std::function<void(const std::exception&)> on_error;
};

// The models of a server. Thread-safe.
class Catalog {
 public:
  virtual ~Catalog() = default;

  // The default model first.
  virtual std::vector<Listing> list() = 0;
  // The listed name of the model that a request means. These two throw a Refusal if there is none that runs, or
  // if it is known to have another purpose.
  virtual std::string resolve(const std::string& name, std::optional<Purpose> purpose) = 0;
  virtual void claim(Claim claim) = 0;
  // Whether a model has this name or a longer form of it. `resolve` may also give the default model for another name.
  virtual bool has_name(const std::string& name) = 0;
  // These two take a listed name. A card loads no weights, but may have to read the file's header.
  virtual std::shared_ptr<const ModelCard> card(const std::string& model) = 0;
  // Unloads the model once its requests have ended. Throws a 409 if it has to stay, as for another tenant.
  virtual void release(const std::string& model, const std::string& tenant) = 0;
  // Null if clients may not download and delete models.
  virtual ModelStore* store() = 0;
  // These three load nothing, and are quick.
  virtual std::vector<RunningModel> running() const = 0;
  virtual bool has_outage() const = 0;
  virtual std::string metrics() const = 0;
};

}  // namespace hunch::server

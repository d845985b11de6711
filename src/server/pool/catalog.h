#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/served.h"

namespace hunch::server {

// Keeps a model loaded.
using Lease = std::shared_ptr<const Served>;

struct Listing {
  std::string name;
  bool is_loaded = false;
  // 0 until the model has been loaded once.
  int vocabulary = 0;
  int context = 0;
  int trained_context = 0;
};

// A request that needs a model.
struct Claim {
  std::string model;  // as the client names it
  std::string tenant;
  bool only_looks = false;  // so it neither wakes the default model nor keeps any awake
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
  // The listed name of the model that a request means. These two throw a Refusal if there is none that runs.
  virtual std::string resolve(const std::string& name) = 0;
  virtual void claim(Claim claim) = 0;
  // These two load nothing, and are quick.
  virtual bool has_outage() const = 0;
  virtual std::string metrics() const = 0;
};

}  // namespace hunch::server

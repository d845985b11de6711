#pragma once

#include "distributed/ring/fetcher.h"
#include "distributed/ring/layers.h"

namespace hunch::ring {

// What a stage without a model can call on, for as long as a session lasts.
struct Supply {
  using Task = wire::Report::Progress::Task;

  Fetcher& fetcher;
  double timeout_ms;  // for each delivery
  // Tells the coordinator. It may throw, to abandon the work.
  std::function<void(Task task, uint64_t done, uint64_t total)> progress;
  std::function<void(std::string_view line)> log;
};

// The layers of a stage without a model. The calls of Layers work only between `open` and `close`, and `hash` never:
// each piece is verified instead.
class Receiver : public Layers {
 public:
  // Opens the coordinator's model. Layers that are loaded stay so if it is the same one, byte for byte.
  virtual void open(const wire::Order::Open& order, CacheTypes cache_types, const Supply& supply) = 0;
  // The supply has gone.
  virtual void close() = 0;
};

}  // namespace hunch::ring

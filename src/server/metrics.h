#pragma once

#include <map>
#include <string>
#include <vector>

#include "hunch/engine.h"

namespace hunch::server {

// Sums over finished requests.
struct Totals {
  struct Share {
    double drafted = 0;
    double accepted = 0;
  };

  std::map<FinishReason, double> requests;
  double prompt_tokens = 0;
  double cached_tokens = 0;
  double prompt_seconds = 0;
  double predicted_tokens = 0;
  double predicted_seconds = 0;
  double drafts = 0;
  Share all;
  std::map<std::string, Share> by_drafter;
  std::vector<double> accepted_by_depth;

  void add(const Reply& reply);
};

// All that the engine's thread tells the others.
struct Snapshot {
  EngineStatus status;
  std::map<std::string, std::vector<Statistic>> drafter_statistics;
  Totals totals;
};

// In Prometheus's text format, under llama.cpp's names where it has the same quantity.
std::string write_metrics(const Snapshot& snapshot);

}  // namespace hunch::server

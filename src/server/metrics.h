#pragma once

#include <map>
#include <mutex>
#include <span>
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

using Statistics = std::map<std::string, std::vector<Statistic>>;  // by drafter

// The sums over all of a server's engines, past and present. Thread-safe.
class Metrics {
 public:
  // `engine` only tells them apart. Empty statistics leave the earlier ones.
  void report(const void* engine, EngineStatus status, Statistics statistics, std::span<const Reply> finished);
  void retire(const void* engine);

  // In Prometheus's text format, under llama.cpp's names where it has the same quantity.
  std::string text() const;

 private:
  mutable std::mutex mutex_;
  std::map<const void*, std::pair<EngineStatus, Statistics>> engines_;
  EngineStatus retired_;  // their counters
  Totals totals_;
};

}  // namespace hunch::server

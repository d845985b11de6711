#pragma once

#include <functional>
#include <set>
#include <string_view>

#include "distributed/ring/layers.h"
#include "distributed/ring/patience.h"
#include "distributed/ring/session.h"

namespace hunch::ring {

// Carries out the jobs of one session, on a stage's compute thread. Its cache ends with it.
class Service {
 public:
  struct Events {
    std::function<void(std::string_view line)> log;
    std::function<void(bool is_loaded)> on_loaded;
  };

  Service(Session& session, Layers& layers, Network& network, const Patience& patience, Events events)
      : session_(session), layers_(layers), network_(network), patience_(patience), events_(std::move(events)) {}

  // Throws for a job that is invalid or fails.
  void perform(Session::Job job);

 private:
  wire::Report obey(const wire::Order& order);
  wire::Report welcome();
  wire::Report ping(const wire::Peer& peer);
  wire::Report load(int first, int end, const Taps& taps);
  wire::Report connect(const wire::Order::Connect& order);
  void compute(Pass& pass, const Stopwatch& since_arrival);
  void apply(const Edit& edit);
  void check_cache() const;

  Session& session_;
  Layers& layers_;
  Network& network_;
  const Patience& patience_;
  Events events_;

  uint64_t memory_ = 0;
  uint64_t cache_limit_ = 0;
  std::unique_ptr<LocalStage> stage_;
  int taps_ = 0;
  int earlier_taps_ = 0;  // of the machines before
  bool is_last_ = false;
  std::set<SequenceId> sequences_;
  std::shared_ptr<Outlet> outlet_;
};

}  // namespace hunch::ring

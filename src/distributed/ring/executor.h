#pragma once

#include <functional>
#include <set>
#include <string_view>

#include "distributed/ring/receiver.h"
#include "distributed/ring/session.h"
#include "distributed/ring/timeouts.h"

namespace hunch::ring {

// Carries out the orders and passes of one session, on a stage's compute thread. It owns the session's KV cache.
class Executor {
 public:
  struct Events {
    std::function<void(std::string_view line)> log;
    std::function<void(bool is_loaded)> on_loaded;
  };

  Executor(Session& session, Layers& layers, Network& network, const Timeouts& timeouts, Events events)
      : session_(session), layers_(layers), network_(network), timeouts_(timeouts), events_(std::move(events)) {}
  ~Executor();

  // Throws for a job that is invalid or fails.
  void perform(Session::Job job);

 private:
  wire::Report execute(const wire::Order& order);
  wire::Report ask_for_model(const wire::Signature& coordinator);
  wire::Report open(const wire::Order::Open& order);
  wire::Report welcome();
  void report_progress(Supply::Task task, uint64_t done, uint64_t total);
  wire::Report ping(const wire::Peer& peer);
  wire::Report load(int first, int end, const Taps& taps);
  wire::Report connect(const wire::Order::Connect& order);
  void compute(Pass& pass, const Stopwatch& since_arrival);
  void apply(const Edit& edit);
  void check_cache() const;

  Session& session_;
  Layers& layers_;
  Network& network_;
  const Timeouts& timeouts_;
  Events events_;

  // For a stage without a model.
  Receiver* receiver_ = dynamic_cast<Receiver*>(&layers_);
  CacheTypes cache_types_;
  std::shared_ptr<Fetcher> fetcher_;
  std::optional<Supply> supply_;

  Stopwatch since_progress_;
  std::optional<std::pair<Supply::Task, bool>> last_progress_;  // its task, and whether that was done
  uint64_t memory_ = 0;
  uint64_t cache_limit_ = 0;
  std::unique_ptr<LocalStage> stage_;
  int tap_width_ = 0;
  int earlier_tap_width_ = 0;  // the part of it that comes from the machines before this one
  bool is_last_ = false;
  std::set<SequenceId> sequences_;
  std::shared_ptr<PassSender> sender_;
};

}  // namespace hunch::ring

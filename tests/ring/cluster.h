#pragma once

#include <list>

#include "base/stopwatch.h"
#include "distributed/ring/ring.h"
#include "distributed/ring/worker.h"
#include "engine/mocks.h"
#include "ring/fake_network.h"
#include "runtime/model_layers.h"
#include "runtime/model_parts.h"
#include "runtime/received_layers.h"
#include "support/files.h"

namespace hunch::test {

inline constexpr int kLayers = 6;
inline constexpr int kContext = 512;
inline constexpr double kHangMs = 120'000;
// Only a frozen stage and a stuck pass are found by waiting. Their tests shorten `silence` and `overdue`.
inline constexpr ring::Timeouts kQuick = {.heartbeat = 20, .silence = 30'000, .restart = 20, .retry = 2, .redial = 5};

inline Model small_model(const std::filesystem::path& file, uint64_t seed = 1) {
  RandomModel{.layers = kLayers, .width = 64, .hidden = 96, .seed = seed}.write(file);
  return Model(file);
}

inline Request request(std::string_view prompt, int tokens, float temperature = 0, uint64_t seed = 0) {
  return {.prompt = bytes(prompt),
          .sampling = {.temperature = temperature, .logit_bias = {{kEnd, -1e6f}}},
          .seed = seed,
          .max_tokens = tokens,
          .top_logprobs = 3};
}

// On one machine, with no drafts and nothing cached.
inline Reply plain_reply(const Model& model, const Request& asked) {
  const std::unique_ptr<Backend> backend = BackendChoice({.threads = 1}).make_for(model);
  Scheduler alone(model.parts().architecture->compile(*backend), byte_table(), no_drafts(), {.context = kContext});
  return generate(alone, asked);
}

inline void expect_same(const Reply& a, const Reply& b) {
  EXPECT_EQ(a.tokens, b.tokens);
  EXPECT_TRUE(a.top_logprobs == b.top_logprobs);
  EXPECT_EQ(a.finish_reason, b.finish_reason);
}

// Returns whether the condition came true before the hang guard.
inline bool eventually(const std::function<bool()>& condition) {
  for (const Stopwatch waiting; waiting.milliseconds() < kHangMs;) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return false;
}

class Log {
 public:
  auto writer() {
    return [this](std::string_view line) {
      const std::lock_guard lock(mutex_);
      lines_.emplace_back(line);
    };
  }

  std::vector<std::string> lines() const {
    const std::lock_guard lock(mutex_);
    return lines_;
  }
  int count(std::string_view part) const {
    return static_cast<int>(
        std::ranges::count_if(lines(), [&](const std::string& line) { return line.find(part) != line.npos; }));
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> lines_;
};

// Real workers and coordinators on a fake network. Stages are known by their ports. End the schedulers first.
class Cluster {
 public:
  explicit Cluster(Model model) : model_(std::move(model)) {}
  ~Cluster() {
    while (!stages_.empty()) kill(stages_.begin()->first);
  }

  static std::string address(int stage) { return "127.0.0.1:" + std::to_string(stage); }

  // In place of one that runs there.
  void start(int stage, EngineOptions options = {}) {
    kill(stage);
    options.threads = 1;
    listen(stage, std::make_unique<ModelLayers>(model_, options));
  }

  void start_without_model(int stage, const std::filesystem::path& folder, uint64_t bytes, EngineOptions options = {}) {
    kill(stage);
    options.threads = 1;
    listen(stage, std::make_unique<ReceivedLayers>(options, folder, bytes));
  }

  // For the machines that start from now on.
  void use(Model model) { model_ = std::move(model); }

  void kill(int stage) {
    network.kill(address(stage));
    stages_.erase(stage);
  }

  LanguageModel coordinate(const std::vector<int>& stages, StageOptions options = {}, EngineOptions own = {}) {
    for (const int stage : stages) options.joins.push_back(address(stage));
    if (!options.reporter.on_notice) options.reporter.on_notice = notices.writer();
    options.on_plan = [this](const StagePlan& made) { plans.push_back(made); };
    own.threads = 1;
    ModelLayers& layers = coordinators_.emplace_back(model_, own);
    return model_.parts().architecture->with_head(ring::form_ring(layers, *dialler_, options, kContext, timeouts),
                                                  layers.backend());
  }

  // The options of a machine with room for so many layers, and no more.
  EngineOptions with_room_for(int layers, bool is_coordinator = false) const {
    const planner::Demand demand = ModelLayers(model_, {.threads = 1}).facts().demand;
    const planner::Demand::Layer share = demand.sum(0, layers);
    const uint64_t needed = demand.working + (is_coordinator ? demand.first_machine_bytes : 0) + share.weights +
                            share.page * (kContext / demand.page_positions + 1);
    return {.memory_budget = needed * 5 / 4 + 16};
  }

  // Of the latest plan, in the ring's order.
  std::vector<std::string> addresses() const {
    std::vector<std::string> all;
    for (const StagePlan::Machine& machine : plans.back().machines) all.push_back(machine.address);
    return all;
  }

  FakeNetwork network;
  ring::Timeouts timeouts = kQuick;
  std::map<int, Log> logs;
  Log notices;
  std::vector<StagePlan> plans;

 private:
  struct Running {
    Running(Cluster& cluster, int stage, std::unique_ptr<ring::Layers> own)
        : layers(std::move(own)),
          dialler(cluster.network.from(address(stage))),
          worker(*layers, *dialler, {.timeouts = cluster.timeouts, .log = cluster.logs[stage].writer()}) {}

    std::unique_ptr<ring::Layers> layers;
    std::unique_ptr<ring::Network> dialler;
    ring::Worker worker;
  };

  void listen(int stage, std::unique_ptr<ring::Layers> layers) {
    Running& running = stages_.try_emplace(stage, *this, stage, std::move(layers)).first->second;
    network.listen(address(stage), std::bind_front(&ring::Worker::accept, &running.worker));
  }

  Model model_;
  std::unique_ptr<ring::Network> dialler_ = network.from("coordinator");
  std::list<ModelLayers> coordinators_;
  std::map<int, Running> stages_;
};

}  // namespace hunch::test

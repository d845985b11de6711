#include <algorithm>

#include "base/expect.h"
#include "base/hash.h"
#include "bench/simulated_ring.h"
#include "bench/simulated_tcp.h"
#include "engine/scheduler.h"
#include "hunch/bench.h"
#include "runtime/backend_choice.h"
#include "runtime/model_parts.h"
#include "runtime/scheduler_options.h"
#include "runtime/speculator_choice.h"
#include "runtime/token_table.h"

namespace hunch {
namespace {

// Puts a model's layers on a simulated ring, and its head on the coordinator. Given costs are for both together.
class SimulatedBackend final : public Backend {
 public:
  SimulatedBackend(Backend& real, RingShape shape, double& clock)
      : real_(real), shape_(std::move(shape)), clock_(clock) {}

  std::unique_ptr<Stage> compile(const Graph& graph) override {
    const RingShape head{.shares = {shape_.pass ? 0.0 : 1.0}, .timer = shape_.timer};
    return std::make_unique<SimulatedRing>(real_.compile(graph), graph.caches().empty() ? head : shape_, clock_);
  }

 private:
  Backend& real_;
  RingShape shape_;
  double& clock_;
};

std::optional<PassTime> checked(const std::optional<RingCosts::Pass>& pass) {
  if (!pass) return std::nullopt;
  expect_within("the milliseconds of a step", pass->step, 1e-3, 1e5);
  expect_within("the milliseconds of a row", pass->row, 0.0, 1e4);
  return PassTime{pass->step, pass->row};
}

// A machine's share of the work is that of its layers' weights. Given costs may be another model's, whose layers and
// head are unknown.
std::vector<double> shares_of(const Model& model, const EngineOptions& options, const RingCosts& costs) {
  const planner::Demand demand = BackendChoice(options).demand_of(model, *neural_drafter_for(model, options), 1);
  const int layers = static_cast<int>(demand.layers.size());
  std::optional<planner::Ends> ends;
  if (!costs.layers.empty()) {
    ends = planner::pinned_ends(costs.layers, costs.machines, layers);
  } else if (!costs.target) {
    ends = planner::balance(demand, std::vector(costs.machines, planner::Machine{UINT64_MAX, 1}), 1);
  }
  std::vector<double> shares(costs.machines, 1.0 / costs.machines);
  if (!ends) return shares;
  const planner::Plan division{*ends};
  StagePlan plan;
  for (int machine = 0; machine < costs.machines; ++machine) {
    const int first = division.first_layer(machine), end = division.ends[machine];
    plan.machines.push_back({.first_layer = first, .end_layer = end, .weight_bytes = demand.sum(first, end).weights});
    shares[machine] =
        static_cast<double>(plan.machines.back().weight_bytes) / static_cast<double>(demand.sum(0, layers).weights);
  }
  if (options.stages.on_plan) options.stages.on_plan(plan);
  return shares;
}

RingShape shape_of(const Model& model, const EngineOptions& options, const RingCosts& costs, WorkTimer& timer) {
  expect_within("the number of machines", costs.machines, 1, 64);
  expect_within("the delay", costs.delay, 0.0, 1e4);
  expect_within("the jitter", costs.jitter, 0.0, 1e4);
  expect_within("the milliseconds to send a row", costs.row_transmission, 0.0, 1e4);
  expect_within("the share of lost packets", costs.loss, 0.0, 0.1);
  expect_within("the width of a row", costs.row_width, 0, 1 << 20);
  expect_within("the number of shared cores", costs.shared_cores, 0, 64);
  const int width = costs.row_width > 0 ? costs.row_width : model.parts().architecture->shape().carried;
  std::vector<SimulatedTcp> links;
  for (int link = 0; link < costs.machines && costs.loss > 0; ++link)
    links.emplace_back(2 * costs.delay + costs.jitter, costs.loss, mix_bits(link + 1));
  return {.shares = shares_of(model, options, costs),
          .pass = checked(costs.target),
          .delay = [costs, draws = uint64_t{0}]() mutable { return costs.delay + costs.jitter * next_draw(draws); },
          .row_transmission = costs.row_transmission,
          .tcp_wait = [links, row_bytes = 4.0 * width](
                          int link, double now,
                          int rows) mutable { return links.empty() ? 0 : links[link].send(now, row_bytes * rows); },
          .shared_cores = costs.shared_cores,
          .timer = &timer};
}

}  // namespace

struct RingSimulator::Impl {
  Impl(const Model& source, const EngineOptions& options, const RingCosts& costs)
      : timer(/*counts_own_work=*/!costs.target),
        model(source),
        backend(BackendChoice(options).make_for(model, *neural_drafter_for(model, options))),
        machines(*backend, shape_of(model, options, costs, timer), clock),
        coordinator(
            *backend,
            {.pass = checked(neural_drafter_for(model, options)->name() == "model" ? costs.draft : costs.target),
             .timer = &timer},
            clock),
        scheduler(compile(), token_table_of(model),
                  make_speculator(model, options, coordinator, [this] { return ring->now(); }),
                  limits_for(model, options)) {
    if (options.block_model) fail(ErrorKind::unsupported, "the simulator has no costs for a block drafter");
  }

  LanguageModel compile() {
    LanguageModel target = model.parts().architecture->compile(machines);
    ring = &dynamic_cast<SimulatedRing&>(*target.layers);
    return target;
  }

  double clock = 0;
  WorkTimer timer;
  Model model;
  std::unique_ptr<Backend> backend;
  SimulatedBackend machines;
  SimulatedBackend coordinator;
  SimulatedRing* ring = nullptr;  // which the scheduler owns
  Scheduler scheduler;
};

RingSimulator::RingSimulator(const Model& model, const EngineOptions& options, const RingCosts& costs)
    : impl_(std::make_unique<Impl>(model, options, costs)) {}
RingSimulator::~RingSimulator() = default;

Reply RingSimulator::generate(Request request) {
  impl_->timer.lap();  // what the caller has done meanwhile does not count
  SimulatedRing& ring = *impl_->ring;
  const double start = ring.now();
  std::optional<double> first_token;
  request.on_token = [&](const TokenEvent& /*event*/) { first_token = first_token.value_or(ring.now()); };
  suppress_tokens(impl_->model, request.sampling);
  const SequenceId id = impl_->scheduler.submit(std::move(request));
  std::optional<Reply> reply;
  while (!(reply = impl_->scheduler.take_reply(id))) impl_->scheduler.step();
  const double end = ring.now();
  reply->timings.prompt_ms = first_token.value_or(end) - start;
  reply->timings.predicted_ms = end - first_token.value_or(end);
  return std::move(*reply);
}

}  // namespace hunch

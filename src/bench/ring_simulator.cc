#include "base/expect.h"
#include "base/hash.h"
#include "bench/simulated_ring.h"
#include "engine/scheduler.h"
#include "hunch/bench.h"
#include "runtime/backend_choice.h"
#include "runtime/model_parts.h"
#include "runtime/scheduler_options.h"
#include "runtime/speculator_choice.h"
#include "runtime/token_table.h"

namespace hunch {
namespace {

// Puts a model's layers on a simulated ring. The costs of its head are counted with theirs.
class SimulatedBackend final : public Backend {
 public:
  SimulatedBackend(Backend& real, RingShape shape, double& clock)
      : real_(real), shape_(std::move(shape)), clock_(clock) {}

  std::unique_ptr<Stage> compile(const Graph& graph) override {
    std::unique_ptr<Stage> stage = real_.compile(graph);
    if (graph.caches().empty()) return stage;
    return std::make_unique<SimulatedRing>(std::move(stage), shape_, clock_);
  }

 private:
  Backend& real_;
  RingShape shape_;
  double& clock_;
};

PassTime checked(const RingCosts::Pass& pass) {
  expect_within("the milliseconds of a step", pass.step, 1e-3, 1e5);
  expect_within("the milliseconds of a row", pass.row, 0.0, 1e4);
  return {pass.step, pass.row};
}

// A planner gives the coordinator fewer layers for its drafting, which is left out here.
RingShape shape_of(const RingCosts& costs) {
  expect_within("the number of machines", costs.machines, 1, 64);
  expect_within("the delay", costs.delay, 0.0, 1e4);
  expect_within("the jitter", costs.jitter, 0.0, 1e4);
  expect_within("the milliseconds to send a row", costs.row_transmission, 0.0, 1e4);
  const auto delay = [costs, draws = uint64_t{0}]() mutable {
    return costs.delay + costs.jitter * static_cast<double>(mix_bits(++draws) >> 11) * 0x1p-53;
  };
  return {std::vector(costs.machines, 1.0 / costs.machines), checked(costs.target), delay, costs.row_transmission};
}

}  // namespace

struct RingSimulator::Impl {
  Impl(const Model& source, const EngineOptions& options, const RingCosts& costs)
      : model(source),
        backend(BackendChoice(options).make_for(model, *neural_drafter_for(model, options))),
        ring(*backend, shape_of(costs), clock),
        coordinator(
            *backend,
            {.pass = checked(neural_drafter_for(model, options)->name() == "model" ? costs.draft : costs.target)},
            clock),
        scheduler(model.parts().architecture->compile(ring), token_table_of(model),
                  make_speculator(model, options, coordinator, [this] { return clock; }), limits_for(model, options)) {
    if (options.block_model) fail(ErrorKind::unsupported, "the simulator has no costs for a block drafter");
  }

  double clock = 0;
  Model model;
  std::unique_ptr<Backend> backend;
  SimulatedBackend ring;
  SimulatedBackend coordinator;
  Scheduler scheduler;
};

RingSimulator::RingSimulator(const Model& model, const EngineOptions& options, const RingCosts& costs)
    : impl_(std::make_unique<Impl>(model, options, costs)) {}
RingSimulator::~RingSimulator() = default;

Reply RingSimulator::generate(Request request) {
  const double& clock = impl_->clock;
  const double start = clock;
  std::optional<double> first_token;
  request.on_token = [&](const TokenEvent& /*event*/) { first_token = first_token.value_or(clock); };
  suppress_tokens(impl_->model, request.sampling);
  const SequenceId id = impl_->scheduler.submit(std::move(request));
  std::optional<Reply> reply;
  while (!(reply = impl_->scheduler.take_reply(id))) impl_->scheduler.step();
  reply->timings.prompt_ms = first_token.value_or(clock) - start;
  reply->timings.predicted_ms = clock - first_token.value_or(clock);
  return std::move(*reply);
}

}  // namespace hunch

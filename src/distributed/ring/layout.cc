#include "distributed/ring/layout.h"

#include <limits>

#include "base/error.h"
#include "distributed/planner/ring_order.h"

namespace hunch::ring {
namespace {

using Stages = std::vector<Member*>;

// The one-way delay from each machine to each other; machine 0 is the coordinator. In each round, all stages probe a
// different stage at once.
std::vector<std::vector<double>> measure_delays(const Stages& stages, Network& network, const Timeouts& timeouts) {
  const size_t count = stages.size();
  std::vector delays(count + 1, std::vector(count + 1, std::numeric_limits<double>::infinity()));
  for (size_t i = 0; i < count; ++i) {
    try {
      PassSender echo(network.dial(stages[i]->join.endpoint, Call::echo, stages[i]->ticket));
      delays[0][i + 1] = delays[i + 1][0] = echo.measure_delay(timeouts.reply);
    } catch (const Error& cause) {
      throw Fault(*stages[i], cause);
    }
  }
  for (size_t distance = 1; distance < count; ++distance) {
    for (size_t i = 0; i < count; ++i) {
      wire::Order order;
      *order.mutable_ping() = stages[(i + distance) % count]->peer();
      stages[i]->control->send(order);
    }
    for (size_t i = 0; i < count; ++i) {
      const wire::Report report = stages[i]->await(wire::Report::kMeasured, timeouts.progress);
      if (report.measured().is_reachable()) delays[i + 1][(i + distance) % count + 1] = report.measured().delay_ms();
    }
  }
  return delays;
}

Stages by_delay(const Stages& stages, Network& network, const Timeouts& timeouts) {
  if (stages.size() < 3) return stages;  // both ways round are equally long
  // In another order the stages need other layers, so the noise of a measurement must not choose it.
  constexpr planner::Tolerance kNoise{.factor = 1.25, .ms = 2};
  Stages ordered;
  for (const int machine : planner::shortest_ring(measure_delays(stages, network, timeouts), kNoise)) {
    if (machine > 0) ordered.push_back(stages[machine - 1]);
  }
  return ordered;
}

// Gives new stages the places of those that have gone, so that no other machine has to load anything.
Stages in_places_of(Stages previous, Stages stages) {
  Stages joined = stages;
  std::erase_if(joined, [&](Member* stage) { return std::ranges::count(previous, stage) > 0; });
  auto next = joined.begin();
  for (Member*& place : previous) {
    if (std::ranges::count(stages, place) == 0) place = *next++;
  }
  return previous;
}

std::optional<Layout> lay_out(const LayoutRequest& request, Stages stages, const std::optional<planner::Ends>& fixed) {
  std::vector<planner::Machine> machines = {request.coordinator};
  for (const Member* stage : stages) machines.push_back(stage->machine);
  std::optional<planner::Plan> plan =
      planner::make_plan(request.demand, machines, fixed, request.least_context, request.most_context);
  if (!plan) return std::nullopt;
  return Layout{std::move(*plan), std::move(stages), std::move(machines)};
}

}  // namespace

std::optional<Layout> choose_layout(const LayoutRequest& request, std::span<Member> members, Network& network,
                                    const Timeouts& timeouts) {
  Stages stages;
  Stages spares;
  for (Member& member : members) {
    if (member.is_spare && member.control) spares.push_back(&member);
  }
  auto spare = spares.begin();
  bool is_any_absent = false;
  for (Member& member : members) {
    if (member.is_spare) continue;
    is_any_absent |= !member.control;
    if (member.control || spare != spares.end()) stages.push_back(member.control ? &member : *spare++);
  }

  const Layout* previous = request.previous;
  if (request.pinned && request.pinned->size() == stages.size() + 1) {
    std::optional<Layout> layout = lay_out(request, stages, request.pinned);
    if (layout || previous == nullptr) return layout;
  } else if (previous != nullptr && previous->stages.size() == stages.size()) {
    if (auto layout = lay_out(request, in_places_of(previous->stages, stages), previous->ends)) return layout;
  }

  // It may take several spares to replace one stage.
  std::optional<Layout> layout = lay_out(request, stages, std::nullopt);
  while (!layout && is_any_absent && spare != spares.end()) {
    stages.push_back(*spare++);
    layout = lay_out(request, stages, std::nullopt);
  }
  if (!layout) return std::nullopt;
  return lay_out(request, by_delay(stages, network, timeouts), std::nullopt).value_or(*layout);
}

void start_loading(const Layout& layout, const Layers::Facts& facts) {
  for (size_t i = 0; i < layout.stages.size(); ++i) {
    wire::Order order;
    order.mutable_load()->set_first(layout.ends[i]);
    order.mutable_load()->set_end(layout.ends[i + 1]);
    order.mutable_load()->mutable_taps()->Add(facts.taps.begin(), facts.taps.end());
    layout.stages[i]->control->send(order);
  }
}

std::vector<double> finish_loading(const Layout& layout, Layers& layers, const Timeouts& timeouts,
                                   const Reporter& reporter) {
  const planner::Demand& demand = layers.facts().demand;
  // A stage without a model verifies each piece that it is sent, so its layers need no hashes.
  std::vector<int> compared;
  uint64_t done = 0, total = 0;
  for (size_t i = 0; i < layout.stages.size(); ++i) {
    for (int layer = layout.ends[i]; layer < layout.ends[i + 1] && !layout.stages[i]->supplier; ++layer)
      total += demand.layers[compared.emplace_back(layer)].weights;
  }
  std::vector<uint64_t> hashes(layout.ends.back());
  for (const int layer : compared) {
    hashes[layer] = layers.hash(layer);
    reporter.progress("Hashing the stages' layers", done += demand.layers[layer].weights, total);
  }

  std::vector<double> token_ms;
  for (size_t i = 0; i < layout.stages.size(); ++i) {
    Member& stage = *layout.stages[i];
    const wire::Report report = stage.await_work(wire::Report::kLoaded, timeouts, reporter);
    for (int layer = layout.ends[i], at = 0; layer < layout.ends[i + 1] && !stage.supplier; ++layer, ++at) {
      if (at < report.loaded().hashes_size() && report.loaded().hashes(at) == hashes[layer]) continue;
      throw Fault(stage,
                  {ErrorKind::invalid_argument,
                   fmt::format("its weights of layer {} are not the coordinator's; give both the same file", layer)});
    }
    token_ms.push_back(report.loaded().token_ms());
  }
  layers.save_hashes();
  return token_ms;
}

// One token reads each weight once, so the times of the head and of the other layers are estimated from their bytes.
StagePlan describe_plan(const Layout& layout, const planner::Demand& demand, std::span<const double> token_ms,
                        std::span<const LinkSpeed> links, int width) {
  const int layers = layout.ends.back();
  const double ms_per_byte = token_ms[0] / static_cast<double>(demand.sum(0, layout.ends[0]).weights);
  const double head_ms = ms_per_byte * static_cast<double>(demand.head_reads);
  StagePlan plan{.context = layout.context};
  double total_ms = 0;
  for (int i = 0; i < layout.machines.size(); ++i) {
    const LinkSpeed link = links.empty() ? LinkSpeed{} : links[i];
    plan.machines.push_back({.address = i == 0 ? "" : layout.stages[i - 1]->address(),
                             .first_layer = layout.first_layer(i),
                             .end_layer = layout.ends[i],
                             .weight_bytes = demand.sum(layout.first_layer(i), layout.ends[i]).weights,
                             .token_ms = token_ms[i] + (i == 0 ? head_ms : 0),
                             .delay_ms = link.delay_ms,
                             .bytes_a_second = 1000 * link.bytes_per_ms});
    total_ms += plan.machines.back().token_ms + link.delay_ms + link.transmit_ms(sizeof(float) * width);
  }
  plan.plain_rate = 1000 / total_ms;
  if (planner::fits(demand, std::span(layout.machines).first(1), {layers}, layout.context))
    plan.alone_rate = 1000 / (ms_per_byte * static_cast<double>(demand.sum(0, layers).weights) + head_ms);
  return plan;
}

}  // namespace hunch::ring

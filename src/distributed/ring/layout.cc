#include "distributed/ring/layout.h"

#include <limits>

#include "distributed/ring/outlet.h"

namespace hunch::ring {
namespace {

using Stages = std::vector<Member*>;

// By machine, from the coordinator on. In each round, every stage calls another.
std::vector<std::vector<double>> measure_delays(const Stages& stages, Network& network, const Patience& patience) {
  const size_t count = stages.size();
  std::vector delays(count + 1, std::vector(count + 1, std::numeric_limits<double>::infinity()));
  for (size_t i = 0; i < count; ++i) {
    try {
      Outlet echo(network.dial(stages[i]->join.endpoint, Call::echo, stages[i]->ticket));
      delays[0][i + 1] = delays[i + 1][0] = echo.measure_delay(patience.reply);
    } catch (const Error& cause) {
      throw Fault(*stages[i], cause);
    }
  }
  for (size_t distance = 1; distance < count; ++distance) {
    for (size_t i = 0; i < count; ++i) {
      wire::Order order;
      *order.mutable_ping() = stages[(i + distance) % count]->peer();
      stages[i]->remote->send(order);
    }
    for (size_t i = 0; i < count; ++i) {
      const wire::Report report = stages[i]->await(wire::Report::kMeasured, patience.progress);
      if (report.measured().is_reachable()) delays[i + 1][(i + distance) % count + 1] = report.measured().delay_ms();
    }
  }
  return delays;
}

Stages by_delay(const Stages& stages, Network& network, const Patience& patience) {
  if (stages.size() < 3) return stages;  // both ways round are equally long
  Stages ordered;
  for (const int machine : planner::shortest_ring(measure_delays(stages, network, patience))) {
    if (machine > 0) ordered.push_back(stages[machine - 1]);
  }
  return ordered;
}

// Gives newcomers the places of those that have gone, so that no other machine has to load anything.
Stages in_places_of(Stages previous, Stages stages) {
  Stages newcomers = stages;
  std::erase_if(newcomers, [&](Member* stage) { return std::ranges::count(previous, stage) > 0; });
  auto next = newcomers.begin();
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
                                    const Patience& patience) {
  Stages stages;
  Stages spares;
  for (Member& member : members) {
    if (member.is_spare && member.remote) spares.push_back(&member);
  }
  auto spare = spares.begin();
  bool is_any_absent = false;
  for (Member& member : members) {
    if (member.is_spare) continue;
    is_any_absent |= !member.remote;
    if (member.remote || spare != spares.end()) stages.push_back(member.remote ? &member : *spare++);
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
  return lay_out(request, by_delay(stages, network, patience), std::nullopt).value_or(*layout);
}

}  // namespace hunch::ring

#include "distributed/ring/assembly.h"

#include "base/error.h"

namespace hunch::ring {

void start_loading(const Layout& layout, const Layers::Facts& facts) {
  for (size_t i = 0; i < layout.stages.size(); ++i) {
    wire::Order order;
    order.mutable_load()->set_first(layout.ends[i]);
    order.mutable_load()->set_end(layout.ends[i + 1]);
    order.mutable_load()->mutable_taps()->Add(facts.taps.begin(), facts.taps.end());
    layout.stages[i]->remote->send(order);
  }
}

std::vector<double> finish_loading(const Layout& layout, Layers& layers, const Patience& patience,
                                   const Reporter& reporter) {
  const planner::Demand& demand = layers.facts().demand;
  const int first = layout.ends.front();
  const int end = layout.ends.back();
  std::vector<uint64_t> hashes(end);
  for (int layer = first; layer < end; ++layer) {
    hashes[layer] = layers.hash(layer);
    reporter.progress("Hashing the stages' layers", demand.sum(first, layer + 1).weights,
                      demand.sum(first, end).weights);
  }

  std::vector<double> token_ms;
  for (size_t i = 0; i < layout.stages.size(); ++i) {
    Member& stage = *layout.stages[i];
    const std::string task = "Loading on " + stage.address();
    const wire::Report report =
        stage.await(wire::Report::kLoaded, patience.progress,
                    [&](uint64_t done, uint64_t total) { reporter.progress(task, done, total); });
    for (int layer = layout.ends[i], at = 0; layer < layout.ends[i + 1]; ++layer, ++at) {
      if (at < report.loaded().hashes_size() && report.loaded().hashes(at) == hashes[layer]) continue;
      throw Fault(stage,
                  {ErrorKind::invalid_argument,
                   fmt::format("its weights of layer {} are not the coordinator's; give both the same file", layer)});
    }
    token_ms.push_back(report.loaded().token_ms());
  }
  return token_ms;
}

// One token reads each weight once, so the head and the other layers are priced by their bytes.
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

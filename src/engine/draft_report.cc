#include "engine/draft_report.h"

#include <algorithm>

#include "base/exact_math.h"

namespace hunch {

void report_sent(const Epoch& epoch, int first, Timings& timings) {
  timings.drafts += epoch.size() > first ? 1 : 0;
  timings.draft_n += epoch.size() - first;
  timings.speculation_off = timings.draft_n > 0 ? "" : "no guess was likely enough to pay for its row";
  for (int node = first; node < epoch.size(); ++node) {
    timings.depths.resize(std::max<size_t>(timings.depths.size(), epoch[node].level));
    ++timings.depths[epoch[node].level - 1].drafted;
    ++timings.drafters[epoch[node].drafter].drafted;
  }
}

void report_verified(const Epoch& epoch, std::span<const int> accepted, int kept, const Speculator& speculator,
                     Generation& generation) {
  Timings& timings = generation.timings();
  for (const int node : accepted) {
    ++timings.draft_n_accepted;
    ++timings.depths[epoch[node].level - 1].accepted;
    ++timings.drafters[epoch[node].drafter].accepted;
    generation.credit(--kept, speculator.name_of(epoch[node].drafter));
  }

  const int count = epoch.front();
  if (!generation.request().on_tree || count == 1) return;
  const DraftTree& tree = epoch.tree();
  std::vector<DraftNode> shown = {{tree[0].token, -1, 1, {}, true}};
  for (int node = 1; node < count; ++node) {
    shown.push_back({tree[node].token, tree[node].parent, static_cast<float>(exact::exp(double{tree[node].score})),
                     speculator.name_of(epoch[node].drafter), std::ranges::count(accepted, node) > 0});
  }
  generation.show(std::move(shown));
}

}  // namespace hunch

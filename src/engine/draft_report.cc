#include "engine/draft_report.h"

#include <algorithm>

#include "base/exact_math.h"

namespace hunch {

void report_draft(const Draft& draft, std::span<const int> path, const Speculator& speculator, Generation& generation) {
  Timings& timings = generation.timings();
  timings.drafts += draft.tree.size() > 1 ? 1 : 0;
  timings.draft_n += draft.tree.size() - 1;
  timings.draft_n_accepted += static_cast<int>(path.size()) - 1;
  timings.speculation_off = timings.draft_n > 0 ? "" : "no guess was likely enough to pay for its row";

  std::vector<DraftNode> shown = {{draft.tree[0].token, -1, 1, {}, true}};
  for (int node = 1; node < draft.tree.size(); ++node) {
    const auto& [token, parent, depth, score] = draft.tree[node];
    const int drafter = draft.drafter_of(node);
    const bool is_accepted = depth < path.size() && path[depth] == node;
    timings.depths.resize(std::max<size_t>(timings.depths.size(), depth));
    ++timings.depths[depth - 1].drafted;
    ++timings.drafters[drafter].drafted;
    if (is_accepted) {
      ++timings.depths[depth - 1].accepted;
      ++timings.drafters[drafter].accepted;
      generation.credit(static_cast<int>(path.size()) - depth, speculator.name_of(drafter));
    }
    shown.push_back(
        {token, parent, static_cast<float>(exact::exp(double{score})), speculator.name_of(drafter), is_accepted});
  }
  if (generation.request().on_tree && shown.size() > 1) generation.show(std::move(shown));
}

}  // namespace hunch

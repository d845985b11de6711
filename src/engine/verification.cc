#include "engine/verification.h"

#include <algorithm>

#include "base/exact_math.h"

namespace hunch {

Verification verify_drafts(const PassEntry& entry, Job& job, const Logits& logits, double threshold,
                           int short_context) {
  if (entry.outputs == 0 || !job.pending) return {};  // a chunk before the end of the prompt
  const PendingTree& pending = *job.pending;
  const int computed = pending.oldest_pass_nodes();

  // The walk may end on a node of a later pass, which has no logits yet. Its token is kept now, so that passes which
  // missed it are cancelled sooner, and its own pass then starts with one draft matched.
  std::vector<int> path = follow(pending.tree(), [&](int node) -> std::optional<Token> {
    if (node >= computed) return std::nullopt;
    const std::optional<Token> next = job.generation.sample_ahead(logits.row(entry.first_logits + node));
    if (job.has_outgrown(short_context)) return std::nullopt;  // the drafts beyond were computed with the short factors
    return next;
  });
  const bool reaches_later_pass = path.back() >= computed;
  const int matched = pending[path[path.size() - (reaches_later_pass ? 2 : 1)]].level;
  const int candidates = reaches_later_pass ? matched : std::max(pending.best_path_length(), matched);
  const Settlement settlement = settle({candidates, matched, reaches_later_pass, matched + 1}, threshold);
  // No token is gained if the pass misses the threshold, and its one token was already kept with the pass before.
  const int already_kept = pending[0].level;
  return {std::move(path), settlement.committed - already_kept + (settlement.continues ? 1 : 0), settlement.continues};
}

void report_accepted(const PendingTree& pending, std::span<const int> accepted, int kept, const Speculator& speculator,
                     Generation& generation) {
  Timings& timings = generation.timings();
  for (const int node : accepted) {
    ++timings.draft_n_accepted;
    ++timings.depths[pending[node].level - 1].accepted;
    ++timings.drafters[pending[node].drafter].accepted;
    generation.credit(--kept, speculator.name_of(pending[node].drafter));
  }

  const int count = pending.oldest_pass_nodes();
  if (!generation.request().on_tree || count == 1) return;
  const DraftTree& tree = pending.tree();
  std::vector<DraftNode> shown = {{tree[0].token, -1, 1, {}, true}};
  for (int node = 1; node < count; ++node) {
    shown.push_back({tree[node].token, tree[node].parent, static_cast<float>(exact::exp(double{tree[node].score})),
                     speculator.name_of(pending[node].drafter), std::ranges::count(accepted, node) > 0});
  }
  generation.show(std::move(shown));
}

}  // namespace hunch

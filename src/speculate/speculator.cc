#include "speculate/speculator.h"

#include <algorithm>
#include <cmath>

#include "base/stopwatch.h"
#include "speculate/sizing.h"

namespace hunch {
namespace {

// No row is so cheap that a smaller chance pays for it.
constexpr float kMinChance = 0.01f;

}  // namespace

Speculator::Speculator(std::vector<std::unique_ptr<Drafter>> drafters, std::optional<int> pinned_nodes)
    : drafters_(std::move(drafters)), pinned_nodes_(pinned_nodes), calibration_(drafters_.size()) {}

Draft Speculator::grow(const DraftRequest& request, const Growth& growth) {
  std::vector<Offers> offers;
  DraftTree grown = grow_best_first(request.context.back(), growth, [&](const DraftTree& tree, int node) {
    const std::vector<Token> path = tree.path_to(node);
    const Query query{request.sequence, request.context, path};
    Offers& here = offers.emplace_back();
    for (const auto& drafter : drafters_) here.push_back(std::move(drafter->propose({&query, 1})[0]));
    return tree[node].depth < request.max_depth ? calibration_.merge(here) : std::vector<TokenLogProb>();
  });
  return {std::move(grown), std::move(offers)};
}

std::vector<Draft> Speculator::draft(std::span<const DraftRequest> requests, int other_rows) {
  const Stopwatch drafting;
  const int roots = static_cast<int>(requests.size()) + other_rows;
  const Growth growth = pinned_nodes_
                            ? Growth{.budget = *pinned_nodes_}
                            : Growth{.budget = CostCurve::kMaxRows - roots, .min_score = std::log(kMinChance)};
  std::vector<Draft> drafts;
  drafts.reserve(requests.size());
  for (const DraftRequest& request : requests) drafts.push_back(grow(request, growth));
  if (pinned_nodes_ || drafts.empty()) return drafts;

  // Each tree is in descending order already, so the best nodes overall are a prefix of each.
  std::vector<std::pair<float, int>> nodes;  // score, draft
  for (int index = 0; index < drafts.size(); ++index) {
    for (int node = 1; node < drafts[index].tree.size(); ++node)
      nodes.emplace_back(drafts[index].tree[node].score, index);
  }
  std::sort(nodes.rbegin(), nodes.rend());
  std::vector<double> chances(std::min<size_t>(nodes.size(), std::max(growth.budget, 0)));
  for (size_t i = 0; i < chances.size(); ++i) chances[i] = std::exp(nodes[i].first);

  const Sizing sizing =
      best_size(chances, roots, drafting.milliseconds(), [&](int rows) { return cost_.milliseconds(rows); });
  std::vector<int> sizes(drafts.size(), 1);
  for (int i = 0; i < sizing.nodes; ++i) ++sizes[nodes[i].second];
  for (size_t index = 0; index < drafts.size(); ++index) drafts[index].tree.truncate(sizes[index]);
  return drafts;
}

// Every proposal at an accepted node was tested, whether or not it made the tree. So the rates stay current while
// nothing is being verified, and drafting resumes by itself.
void Speculator::commit(SequenceId sequence, std::span<const Token> context, const Draft& draft,
                        std::span<const int> path) {
  const std::span<const Token> tokens = context.last(path.size());
  const bool was_asked = !draft.offers.empty();
  for (size_t i = 0; was_asked && i < path.size(); ++i) calibration_.learn(draft.offers[path[i]], tokens[i]);

  std::vector<Verdict> verdicts(path.size());
  for (size_t drafter = 0; drafter < drafters_.size(); ++drafter) {
    for (size_t i = 0; i < path.size(); ++i) {
      verdicts[i] = {tokens[i], was_asked ? std::span(draft.offers[path[i]][drafter]) : std::span<const Proposal>()};
    }
    drafters_[drafter]->commit(sequence, context, verdicts);
  }
}

void Speculator::read_prompt(SequenceId sequence, std::span<const Token> context, size_t first) {
  for (const auto& drafter : drafters_) drafter->read_prompt(sequence, context, first);
}

void Speculator::fork(SequenceId from, SequenceId to, size_t length) {
  for (const auto& drafter : drafters_) drafter->fork(from, to, length);
}

void Speculator::release(SequenceId sequence) {
  for (const auto& drafter : drafters_) drafter->release(sequence);
}

}  // namespace hunch

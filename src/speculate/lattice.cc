#include "speculate/lattice.h"

#include <algorithm>
#include <cmath>

#include "base/stopwatch.h"

namespace hunch {
namespace {

constexpr Token kHopedFor = -1;

}  // namespace

Spot& Lattice::visit(std::vector<Token> path, const Spot* parent) {
  Spot& spot = spots_.emplace_back();
  spot.path = std::move(path);
  if (request_.constraint && !is_out_of_time()) {
    const Stopwatch watch;
    spot.guide =
        Guide(parent != nullptr ? parent->guide.after(spot.path.back()) : request_.constraint, request_.leading_token);
    guiding_ += watch.milliseconds();
  }
  const Query asked = query(spot);
  spot.evidence = {.temperature = request_.temperature, .noise = Noise(request_.seed, asked.size())};
  spot.evidence.offers.resize(drafters_.size());
  for (size_t drafter = 0; drafter < free_; ++drafter)
    spot.evidence.offers[drafter] = allowed(spot, std::move(drafters_[drafter]->propose({&asked, 1})[0]));
  merge(spot);
  spot.unaided = spot.children.empty() ? 0 : spot.children[0].value;
  return spot;
}

std::vector<Proposal> Lattice::allowed(const Spot& spot, std::vector<Proposal> proposals) {
  if (!request_.constraint) return proposals;
  if (is_out_of_time()) return {};
  const Stopwatch watch;
  proposals = spot.guide.allowed(std::move(proposals));
  guiding_ += watch.milliseconds();
  return proposals;
}

void Lattice::consult(Spot& spot, std::vector<Proposal> proposals) {
  spot.evidence.offers[free_] = allowed(spot, std::move(proposals));
  spot.evidence.is_consulted = true;
  merge(spot);
}

void Lattice::merge(Spot& spot) const {
  spot.children = calibration_.merge(spot.evidence);
  spot.guide.add_forced(spot.children, forced_rates_, static_cast<int>(drafters_.size()));
}

std::vector<TokenLogProb> Lattice::children_of(const Spot& spot, float min_chance) const {
  std::vector<TokenLogProb> children;
  if (spot.path.size() >= request_.max_depth) return children;
  if (spot.children.empty() && spot.hope > 0) return {{kHopedFor, std::log(spot.hope)}};
  for (const Chance& child : spot.children) {
    const float chance = children.empty() ? std::min(child.value + spot.hope, 1.0f) : child.value;
    if (chance < min_chance) break;
    children.push_back({child.token, std::log(chance)});
  }
  return children;
}

Lattice::Grown Lattice::grow(const Growth& growth) {
  std::vector<Spot*> spots = {spots_.empty() ? &visit({}, nullptr) : &spots_.front()};
  const float min_chance = std::exp(growth.min_score);
  DraftTree grown = grow_best_first(request_.context.back(), growth, [&](const DraftTree& tree, int node) {
    if (node > 0 && tree[node].token == kHopedFor) {
      spots.push_back(nullptr);
      return std::vector<TokenLogProb>();
    }
    if (node > 0) {
      Spot& parent = *spots[tree[node].parent];
      Spot*& known = parent.next[tree[node].token];
      if (known == nullptr) known = &visit(tree.path_to(node), &parent);
      spots.push_back(known);
    }
    return children_of(*spots[node], min_chance);
  });
  return {std::move(grown), std::move(spots)};
}

}  // namespace hunch

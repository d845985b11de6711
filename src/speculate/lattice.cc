#include "speculate/lattice.h"

#include <algorithm>
#include <cmath>

#include "base/stopwatch.h"

namespace hunch {
namespace {

constexpr Token kHopedFor = -1;
// A Markov head takes time for each node, and one that is not twice as likely as the least seldom gets a child.
constexpr float kBlockMargin = 0.7f;

int count_sent_below(const Spot& spot) {
  int count = 0;
  for (const auto& [token, child] : spot.next) count += child->is_sent ? 1 + count_sent_below(*child) : 0;
  return count;
}

void shorten_paths(Spot& spot, size_t by) {
  spot.path.erase(spot.path.begin(), spot.path.begin() + static_cast<ptrdiff_t>(by));
  for (const auto& [token, child] : spot.next) shorten_paths(*child, by);
}

}  // namespace

void Lattice::renew(DraftRequest request) {
  request_ = std::move(request);
  guiding_ = 0;
}

Spot* Lattice::find(std::span<const Token> path) const {
  Spot* spot = root_.get();
  for (size_t i = 0; spot != nullptr && i < path.size(); ++i) {
    const auto child = spot->next.find(path[i]);
    spot = child == spot->next.end() ? nullptr : child->second.get();
  }
  return spot;
}

void Lattice::advance(std::span<const Token> path) {
  root_ = std::move(find(path.first(path.size() - 1))->next.at(path.back()));
  shorten_paths(*root_, path.size());
  block_depth_ = 0;
}

std::unique_ptr<Spot> Lattice::visit(std::vector<Token> path, const Spot* parent) {
  auto made = std::make_unique<Spot>();
  Spot& spot = *made;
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
  recall(spot);
  return made;
}

void Lattice::recall(Spot& spot) {
  if (free_ == drafters_.size()) return;
  if (auto known = static_cast<CostlyDrafter&>(*drafters_[free_]).recall(query(spot))) consult(spot, std::move(*known));
}

void Lattice::reconsider_parent(const Spot& spot) {
  const std::span<const Token> path = spot.path;
  if (!path.empty()) recall(*find(path.first(path.size() - 1)));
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

Lattice::Grown Lattice::grow(Growth growth) {
  if (!root_) root_ = visit({}, nullptr);
  growth.budget += count_sent_below(*root_);
  std::vector<Spot*> spots = {root_.get()};
  std::vector<int> unsent = {0};  // on the path to each node
  const float min_chance = std::exp(growth.min_score);
  DraftTree grown = grow_best_first(request_.context.back(), growth, [&](const DraftTree& tree, int node) {
    if (node > 0) {
      Spot* spot = nullptr;
      if (tree[node].token != kHopedFor) {
        Spot& parent = *spots[tree[node].parent];
        std::unique_ptr<Spot>& known = parent.next[tree[node].token];
        if (!known) known = visit(tree.path_to(node), &parent);
        spot = known.get();
      }
      spots.push_back(spot);
      unsent.push_back(spot != nullptr && spot->is_sent ? 0 : unsent[tree[node].parent] + 1);
    }
    const bool is_leaf = spots[node] == nullptr || unsent[node] >= request_.width;
    if (is_leaf) return std::vector<TokenLogProb>();
    Spot& spot = *spots[node];
    if (tree[node].depth < block_depth_ && spot.block != blocks_ &&
        tree[node].score >= growth.min_score + kBlockMargin) {
      spot.block = blocks_;
      const Query asked = query(spot);
      consult(spot, std::move(drafters_[free_]->propose({&asked, 1})[0]));
    }
    return children_of(spot, min_chance);
  });
  return {std::move(grown), std::move(spots)};
}

}  // namespace hunch

#include "speculate/proposal_trie.h"

#include <algorithm>
#include <cmath>

#include "base/stopwatch.h"

namespace hunch {
namespace {

constexpr Token kPlaceholder = -1;  // in a forecast: the token that the neural drafter will propose
// About ln 2. A block drafter is asked only about nodes that are twice as likely as the least that a tree takes. Its
// Markov head takes time for each node, and a less likely one seldom gets a child.
constexpr float kBlockMargin = 0.7f;

int count_sent_below(const TrieEntry& entry) {
  int count = 0;
  for (const auto& [token, child] : entry.next) count += child->is_sent ? 1 + count_sent_below(*child) : 0;
  return count;
}

void shorten_paths(TrieEntry& entry, size_t by) {
  entry.path.erase(entry.path.begin(), entry.path.begin() + static_cast<ptrdiff_t>(by));
  for (const auto& [token, child] : entry.next) shorten_paths(*child, by);
}

}  // namespace

void ProposalTrie::renew(DraftRequest request) {
  request_ = std::move(request);
  constraint_time_ = 0;
}

TrieEntry* ProposalTrie::find(std::span<const Token> path) const {
  TrieEntry* entry = root_.get();
  for (size_t i = 0; entry != nullptr && i < path.size(); ++i) {
    const auto child = entry->next.find(path[i]);
    entry = child == entry->next.end() ? nullptr : child->second.get();
  }
  return entry;
}

void ProposalTrie::advance(std::span<const Token> path) {
  root_ = std::move(find(path.first(path.size() - 1))->next.at(path.back()));
  shorten_paths(*root_, path.size());
  block_depth_ = 0;
}

std::unique_ptr<TrieEntry> ProposalTrie::visit(std::vector<Token> path, const TrieEntry* parent) {
  auto made = std::make_unique<TrieEntry>();
  TrieEntry& entry = *made;
  entry.path = std::move(path);
  if (request_.constraint && !is_out_of_time()) {
    const Stopwatch watch;
    entry.filter = ConstraintFilter(parent != nullptr ? parent->filter.after(entry.path.back()) : request_.constraint,
                                    request_.leading_token);
    constraint_time_ += watch.milliseconds();
  }
  const Query asked = query(entry);
  entry.evidence = {.temperature = request_.temperature, .noise = Noise(request_.seed, asked.size())};
  entry.evidence.proposals.resize(drafters_.size());
  for (size_t drafter = 0; drafter < lookup_count_; ++drafter)
    entry.evidence.proposals[drafter] = allowed(entry, std::move(drafters_[drafter]->propose({&asked, 1}).at(0)));
  merge(entry);
  entry.lookup_probability = entry.children.empty() ? 0 : entry.children[0].probability;
  use_cached_answer(entry);
  return made;
}

void ProposalTrie::use_cached_answer(TrieEntry& entry) {
  if (cache_ == nullptr) return;
  if (auto known = cache_->cached_proposals(query(entry))) set_neural_answer(entry, std::move(*known));
}

void ProposalTrie::refresh_parent(const TrieEntry& entry) {
  const std::span<const Token> path = entry.path;
  if (!path.empty()) use_cached_answer(*find(path.first(path.size() - 1)));
}

std::vector<Proposal> ProposalTrie::allowed(const TrieEntry& entry, std::vector<Proposal> proposals) {
  if (!request_.constraint) return proposals;
  if (is_out_of_time()) return {};
  const Stopwatch watch;
  proposals = entry.filter.allowed(std::move(proposals));
  constraint_time_ += watch.milliseconds();
  return proposals;
}

void ProposalTrie::set_neural_answer(TrieEntry& entry, std::vector<Proposal> proposals) {
  entry.evidence.proposals[lookup_count_] = allowed(entry, std::move(proposals));
  entry.evidence.has_neural_answer = true;
  merge(entry);
}

void ProposalTrie::merge(TrieEntry& entry) const {
  entry.children = calibration_.merge(entry.evidence);
  entry.filter.add_forced(entry.children, forced_rates_, static_cast<int>(drafters_.size()));
}

std::vector<TokenLogProb> ProposalTrie::children_of(const TrieEntry& entry, float min_probability) const {
  std::vector<TokenLogProb> children;
  if (entry.path.size() >= request_.max_depth) return children;
  if (entry.children.empty() && entry.expected_gain > 0) return {{kPlaceholder, std::log(entry.expected_gain)}};
  for (const Candidate& child : entry.children) {
    const float probability =
        children.empty() ? std::min(child.probability + entry.expected_gain, 1.0f) : child.probability;
    if (probability < min_probability) break;
    children.push_back({child.token, std::log(probability)});
  }
  return children;
}

ProposalTrie::Grown ProposalTrie::grow(Growth growth) {
  if (!root_) root_ = visit({}, nullptr);
  growth.budget += count_sent_below(*root_);
  std::vector<TrieEntry*> entries = {root_.get()};
  std::vector<int> unsent = {0};  // by node: the unsent nodes on the path to it
  const float min_probability = std::exp(growth.min_score);
  DraftTree grown = grow_best_first(request_.context.back(), growth, [&](const DraftTree& tree, int node) {
    if (node > 0) {
      TrieEntry* entry = nullptr;
      if (tree[node].token != kPlaceholder) {
        TrieEntry& parent = *entries[tree[node].parent];
        std::unique_ptr<TrieEntry>& known = parent.next[tree[node].token];
        if (!known) known = visit(tree.path_to(node), &parent);
        entry = known.get();
      }
      entries.push_back(entry);
      unsent.push_back(entry != nullptr && entry->is_sent ? 0 : unsent[tree[node].parent] + 1);
    }
    const bool is_leaf = entries[node] == nullptr || unsent[node] >= request_.width;
    if (is_leaf) return std::vector<TokenLogProb>();
    TrieEntry& entry = *entries[node];
    if (tree[node].depth < block_depth_ && entry.block != blocks_ &&
        tree[node].score >= growth.min_score + kBlockMargin) {
      entry.block = blocks_;
      const Query asked = query(entry);
      set_neural_answer(entry, std::move(drafters_[lookup_count_]->propose({&asked, 1}).at(0)));
    }
    return children_of(entry, min_probability);
  });
  return {std::move(grown), std::move(entries)};
}

}  // namespace hunch

#pragma once

#include <limits>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "speculate/calibration.h"
#include "speculate/constraint_filter.h"
#include "speculate/draft_tree.h"
#include "speculate/drafter_roles.h"

namespace hunch {

// A sequence that needs a draft tree.
struct DraftRequest {
  SequenceId sequence;
  std::span<const Token> context;  // ends with the root
  int max_depth;
  float temperature = 0;
  uint64_t seed = 0;
  std::shared_ptr<const Constraint> constraint;          // after the root, if the reply has one
  std::function<Token(std::string_view)> leading_token;  // as TokenTable::leading_token
  int width = std::numeric_limits<int>::max();           // the most new nodes along one path
};

// What the drafters have proposed after one path from the root.
struct TrieEntry {
  std::vector<Token> path;
  ConstraintFilter filter;
  Evidence evidence;
  std::vector<Candidate> children;  // best first
  float lookup_probability = 0;     // the best child's probability by the lookup drafters alone
  float expected_gain = 0;          // what the neural drafter's answer should add to that; set only during a forecast
  int block = 0;                    // for a block drafter: the number of the block that answered
  bool is_sent = false;             // its node has been sent to the target
  std::map<Token, std::unique_ptr<TrieEntry>> next;  // the children that have been visited
};

// All proposals for one sequence since its root, by path. The draft tree is grown from it afresh after each answer of
// the neural drafter, and on a ring for each further pass, without asking any drafter twice.
class ProposalTrie {
 public:
  struct Grown {
    DraftTree tree;
    std::vector<TrieEntry*> entries;  // by node; null for a placeholder in a forecast

    bool is_sent(int node) const { return node == 0 || (entries[node] != nullptr && entries[node]->is_sent); }
  };

  // The first `lookup_count` drafters are asked about each path as it is reached. The one after them, if any, is the
  // neural drafter. All arguments outlive the trie, and the request's context must not move while a tree grows.
  ProposalTrie(DraftRequest request, std::span<const std::unique_ptr<Drafter>> drafters, size_t lookup_count,
               const Calibration& calibration, const ForcedRates& forced_rates)
      : request_(std::move(request)),
        drafters_(drafters),
        lookup_count_(lookup_count),
        calibration_(calibration),
        forced_rates_(forced_rates),
        cache_(lookup_count < drafters.size() ? dynamic_cast<ProposalCache*>(drafters[lookup_count].get()) : nullptr) {}

  const DraftRequest& request() const { return request_; }
  // Starts a round. The request's context ends with the present root.
  void renew(DraftRequest request);
  Query query(const TrieEntry& entry) const { return {request_.sequence, request_.context, entry.path}; }

  // Once checking drafts against the constraint has taken this long in a round, no more paths are considered.
  void limit_constraint_time(double milliseconds) { constraint_time_limit_ = milliseconds; }
  double constraint_time() const { return constraint_time_; }

  // Grows a tree best first. Nodes that have been sent already do not count against the budget.
  Grown grow(Growth growth);
  // Adds the neural drafter's proposals, and merges them with the others.
  void set_neural_answer(TrieEntry& entry, std::vector<Proposal> proposals);
  // Takes newer proposals for the entry's parent, if the neural drafter is a ProposalCache that has some.
  void refresh_parent(const TrieEntry& entry);
  // Call it when a block drafter has drafted from the root. From then on, `grow` asks it about likely paths shorter
  // than `depth`.
  void open_block(int depth) {
    block_depth_ = depth;
    ++blocks_;
  }
  bool has_block() const { return block_depth_ > 0; }
  // Call it when the neural drafter is replaced. The new one knows none of the trie's nodes, and is not to be asked.
  void forget_neural() {
    cache_ = nullptr;
    block_depth_ = 0;
    knows_neural_ = false;
  }
  bool knows_neural() const { return knows_neural_; }

  // The entry that these tokens lead to from the root, or null.
  TrieEntry* find(std::span<const Token> path) const;
  // Makes the entry at the end of `path` the root.
  void advance(std::span<const Token> path);

 private:
  std::unique_ptr<TrieEntry> visit(std::vector<Token> path, const TrieEntry* parent);
  bool is_out_of_time() const { return request_.constraint && constraint_time_ >= constraint_time_limit_; }
  std::vector<Proposal> allowed(const TrieEntry& entry, std::vector<Proposal> proposals);
  void merge(TrieEntry& entry) const;
  void use_cached_answer(TrieEntry& entry);
  std::vector<TokenLogProb> children_of(const TrieEntry& entry, float min_probability) const;

  DraftRequest request_;
  std::span<const std::unique_ptr<Drafter>> drafters_;
  size_t lookup_count_;
  const Calibration& calibration_;
  const ForcedRates& forced_rates_;
  ProposalCache* cache_;  // the neural drafter, if it has this role
  bool knows_neural_ = true;
  int blocks_ = 0;
  int block_depth_ = 0;
  double constraint_time_ = 0;
  double constraint_time_limit_ = std::numeric_limits<double>::max();
  std::unique_ptr<TrieEntry> root_;
};

}  // namespace hunch

#pragma once

#include <limits>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "speculate/calibration.h"
#include "speculate/draft_tree.h"
#include "speculate/drafter.h"
#include "speculate/guide.h"

namespace hunch {

// A sequence that is about to be verified.
struct DraftRequest {
  SequenceId sequence;
  std::span<const Token> context;  // ends with the root
  int max_depth;
  float temperature = 0;
  uint64_t seed = 0;
  std::shared_ptr<const Constraint> constraint;          // after the root, if the reply has one
  std::function<Token(std::string_view)> leading_token;  // of a text that it forces; negative if there is none
  int width = std::numeric_limits<int>::max();           // the most new nodes along one path
};

// A path that has been considered.
struct Spot {
  std::vector<Token> path;
  Guide guide;
  Evidence evidence;
  std::vector<Chance> children;  // best first
  float unaided = 0;             // the best child's chance before the costly drafter answered
  float hope = 0;                // how much its answer is expected to add to that, while it is being considered
  int block = 0;                 // of a block drafter: which of the lattice's blocks answered
  bool is_sent = false;          // its node is on its way through the stages
  std::map<Token, std::unique_ptr<Spot>> next;
};

// Everything that the drafters have said about one sequence in one epoch. The tree is grown from it afresh after each
// costly answer and for each window, without asking anybody twice.
class Lattice {
 public:
  struct Grown {
    DraftTree tree;
    std::vector<Spot*> spots;  // by node; null for a child that is only hoped for

    bool is_sent(int node) const { return node == 0 || (spots[node] != nullptr && spots[node]->is_sent); }
  };

  // The first `free` drafters cost nothing, and are asked about each path as it is reached. All arguments outlive the
  // lattice, and the request's context must not move while it grows.
  Lattice(DraftRequest request, std::span<const std::unique_ptr<Drafter>> drafters, size_t free,
          const Calibration& calibration, const ForcedRates& forced_rates)
      : request_(std::move(request)),
        drafters_(drafters),
        free_(free),
        calibration_(calibration),
        forced_rates_(forced_rates) {}

  const DraftRequest& request() const { return request_; }
  // For another window. The request's context ends with the present root.
  void renew(DraftRequest request);
  Query query(const Spot& spot) const { return {request_.sequence, request_.context, spot.path}; }

  // Once the constraint has taken this long, no more paths are considered.
  void limit_guiding(double milliseconds) { guiding_limit_ = milliseconds; }
  double guiding_milliseconds() const { return guiding_; }

  // Nodes that are sent already cost nothing of the budget.
  Grown grow(Growth growth);
  // Takes the costly drafter's answer.
  void consult(Spot& spot, std::vector<Proposal> proposals);
  // Lets the costly drafter amend its answer for this node's parent.
  void reconsider_parent(const Spot& spot);
  // The costly drafter has drafted a block from the root. From now on it is asked about likely paths of less `depth`.
  void open_block(int depth) {
    block_depth_ = depth;
    ++blocks_;
  }
  bool has_block() const { return block_depth_ > 0; }

  // The spot that these tokens lead to from the root, or null.
  Spot* find(std::span<const Token> path) const;
  // Makes the spot at the end of `path` the root.
  void advance(std::span<const Token> path);

 private:
  std::unique_ptr<Spot> visit(std::vector<Token> path, const Spot* parent);
  bool is_out_of_time() const { return request_.constraint && guiding_ >= guiding_limit_; }
  std::vector<Proposal> allowed(const Spot& spot, std::vector<Proposal> proposals);
  void merge(Spot& spot) const;
  void recall(Spot& spot);
  std::vector<TokenLogProb> children_of(const Spot& spot, float min_chance) const;

  DraftRequest request_;
  std::span<const std::unique_ptr<Drafter>> drafters_;
  size_t free_;
  const Calibration& calibration_;
  const ForcedRates& forced_rates_;
  int blocks_ = 0;
  int block_depth_ = 0;
  double guiding_ = 0;
  double guiding_limit_ = std::numeric_limits<double>::max();
  std::unique_ptr<Spot> root_;
};

}  // namespace hunch

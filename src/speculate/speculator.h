#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/record_file.h"
#include "speculate/acceptance_watch.h"
#include "speculate/cost_curve.h"
#include "speculate/drafter_roles.h"
#include "speculate/pass_overlap.h"
#include "speculate/proposal_trie.h"
#include "speculate/time_budget.h"

namespace hunch {

// One sequence's draft tree for one pass. On a ring, it repeats the nodes in flight from which the new ones hang.
struct Draft {
  DraftTree tree;
  std::vector<int> drafters;  // by node: the drafter that is credited with it, for Speculator::name_of
};

// For experiments: each of these fixes a choice that the speculator otherwise makes by measurement.
struct Pins {
  std::optional<int> nodes;      // in every tree, if the drafters propose that many
  std::optional<int> passes;     // of the neural drafter in every round
  bool uses_raw_priors = false;  // the neural drafter's own probabilities shape the tree, without calibration
  bool chain_seed = false;       // as Growth::chain_seed
};

// Merges the proposals of all drafters into one tree for each sequence. In each round it sizes the trees, and decides
// how many passes of the neural drafter to pay for, so as to maximise expected tokens over measured time.
// docs/speculation.md gives the rules.
class Speculator {
 public:
  // Returns the time in milliseconds. Tests supply their own.
  using Clock = std::function<double()>;

  explicit Speculator(std::vector<std::unique_ptr<Drafter>> lookup,
                      std::unique_ptr<DrafterWithWeights> neural = nullptr, Pins pins = {}, Clock clock = {});

  std::span<const std::unique_ptr<Drafter>> drafters() const { return drafters_; }
  // The index after the last drafter's stands for the text that a constraint forces.
  std::string_view name_of(size_t drafter) const {
    return drafter < drafters_.size() ? drafters_[drafter]->name() : "grammar";
  }
  double now() const { return clock_(); }
  const Pins& pins() const { return pins_; }
  bool has_neural() const { return neural_ != nullptr; }
  // Starts afresh with another neural drafter, which hears no `begin` for the sequences that there are. Null keeps the
  // place with a silent one. If there was no place yet, no draft may await verification.
  void replace_neural(std::unique_ptr<DrafterWithWeights> neural);
  // Gathers evidence on how often the neural drafter is right, until that is replaced.
  void watch_neural(std::optional<AcceptanceWatch> watch) { watch_ = std::move(watch); }
  Doubt doubt() const { return watch_ ? watch_->doubt() : Doubt(); }
  void expect_mixture(Mixture mixture) { cost_.set_mixture(mixture); }
  double pass_milliseconds(int rows) const { return cost_.milliseconds(rows); }
  // What the latest pass would have taken with this many rows, had it been slowed down by the same factor.
  double latest_pass_with(int rows) const { return latest_slowdown_ * cost_.milliseconds(rows); }

  void begin(SequenceId sequence, const RequestInfo& info);
  // Returns a tree for each request. They share one pass, which has a row for each root and `other_rows` more, and
  // which attends to `other_positions` cached positions beside those of its longest sequence. If the overlap has idle
  // time, it returns no trees unless their pass is worth sending.
  std::vector<Draft> draft(std::span<const DraftRequest> requests, int other_rows, int other_positions = 0,
                           const PassOverlap& overlap = {});
  // The time of a decoding pass, `roots` of whose rows were not drafts. `reading` of it went into experts' misses.
  void observe_pass(int rows, int roots, double milliseconds, double reading = 0);
  // A pass that waited for something else too, and so says nothing about later ones.
  void observe_stall(int rows, double milliseconds) { latest_slowdown_ = milliseconds / cost_.milliseconds(rows); }
  // Only initialises the cost curve, since a prompt's rows are cheaper than a tree's, which each need logits.
  void observe_prefill(int rows, double milliseconds, double reading = 0) {
    cost_.start_from_prefill(rows, milliseconds - reading);
    cost_.start_from_reading(reading);
  }
  // The target's logits at a verified node, accepted or not.
  void observe(const Query& node, Scores logits);
  void observe_taps(SequenceId sequence, int position, std::span<const float> taps) {
    if (tap_reader_ != nullptr) tap_reader_->observe_taps(sequence, position, taps);
  }
  // `context` has gained `count` tokens. If the tree `continues`, the last of them is a draft that is still in flight,
  // and becomes its root.
  void commit(SequenceId sequence, std::span<const Token> context, int count, bool continues = false);
  // The request's share of a step was `spent` milliseconds, for what would have taken `plain` without drafts.
  void account(SequenceId sequence, double spent, double plain);
  void fork(SequenceId from, SequenceId to, size_t length);
  void release(SequenceId sequence);
  size_t bytes(Selection sequences) const;
  size_t growth(SequenceId sequence, int positions) const { return neural_ ? neural_->growth(sequence, positions) : 0; }
  size_t new_table_bytes(std::string_view tenant) const;
  bool drop_table(bool only_idle);

  // The learned costs and acceptance rates, which hold nothing of users' text. Importing ignores records that do not
  // fit.
  Records export_tuning();
  void import_tuning(const Records& records);

 private:
  static constexpr std::array kInitialGains = {0.5f, 0.4f, 0.25f, 0.15f, 0.05f, 0.01f};

  // The best trees that the proposals so far allow.
  struct Choice {
    std::vector<ProposalTrie::Grown> trees;
    std::vector<int> sizes;        // how many nodes of each to verify, root included
    double tokens;                 // that the pass is expected to give
    double reach_probability = 0;  // that verification reaches one of the new nodes
    int rows;
    double pass_milliseconds;

    double rate(double draft_milliseconds) const { return tokens / (draft_milliseconds + pass_milliseconds); }
  };

  // One call of `draft`.
  struct Round {
    std::vector<ProposalTrie*> tries;
    PassOverlap overlap;
    int roots;  // rows that the pass has without any draft
    double start;
    int max_rows = 0;
    float min_probability = 0;
    float threshold_scale = 1;  // scales the probabilities below which no node is tried
    double spare_time = 0;      // of all its requests' time budgets, in milliseconds
    double prefill_time = 0;    // of the neural drafter; it serves later rounds too, so it is not counted as drafting
    int passes = 0;             // of the neural drafter, so far
  };

  // A node to ask the neural drafter about.
  struct Question {
    ProposalTrie* trie;
    TrieEntry* entry;
  };

  double drafting_time(const Round& round) const { return now() - round.start - round.prefill_time; }
  Round open_round(std::span<const DraftRequest> requests, int other_rows, const PassOverlap& overlap);
  bool is_worth_sending(const Round& round, const Choice& choice) const;
  int affordable_nodes(const Round& round, double draft_milliseconds) const;
  float min_probability(const Round& round) const;
  Choice choose(const Round& round, double draft_milliseconds) const;
  std::vector<Question> frontier(const Round& round, const Choice& choice);
  double startup_milliseconds(const DraftRequest& request) const;
  bool is_worth_asking(const Round& round, const Choice& present, std::span<const Question> questions);
  void ask(Round& round, std::span<const Question> questions);
  void add_levels(Round& round, Choice& choice);
  void add_blocks(Round& round, Choice& choice);
  double retry_share() const;
  void watch(const ProposalTrie& trie, Token actual);
  void learn(const TrieEntry& entry, Token actual);
  template <class Visitor>
  void visit_learned(Visitor visit);

  std::vector<std::unique_ptr<Drafter>> drafters_;  // the neural one last
  DrafterWithWeights* neural_ = nullptr;
  TapReader* tap_reader_ = nullptr;          // the neural drafter, if it has this role
  BlockProposer* block_proposer_ = nullptr;  // likewise
  Pins pins_;
  Clock clock_;
  Calibration calibration_;
  ForcedRates forced_rates_;
  CostCurve cost_;              // of the target's passes
  double latest_slowdown_ = 1;  // the latest pass's time over what the cost curve predicted
  CostCurve draft_cost_;        // of the neural drafter's passes
  // What asking the neural drafter has been worth, by how sure the lookup drafters were. It is the rise in the best
  // child's acceptance probability or, for a block drafter, the time that a block saves, in units of a few passes.
  std::array<float, kInitialGains.size()> gains_ = kInitialGains;
  bool is_retrying_ = false;        // the neural drafter is not expected to pay, and is asked only to test that
  double since_neural_answer_ = 0;  // milliseconds of decoding since the neural drafter last answered
  std::optional<AcceptanceWatch> watch_;
  std::map<SequenceId, TimeBudget> budgets_;
  std::map<SequenceId, ProposalTrie> tries_;  // of the sequences whose drafts await verification
};

}  // namespace hunch

#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/record_file.h"
#include "speculate/cost_curve.h"
#include "speculate/lattice.h"
#include "speculate/ledger.h"
#include "speculate/outlook.h"

namespace hunch {

// One sequence's tree for one pass. It repeats the nodes of earlier windows from which new ones hang.
struct Draft {
  DraftTree tree;
  std::vector<int> drafters;  // by node: who gets the credit for a new one, for Speculator::name_of
};

// Each replaces a decision by measurement, for experiments.
struct Pins {
  std::optional<int> nodes;   // in every tree, if there are that many guesses
  std::optional<int> passes;  // of the costly drafter in every round
  bool is_verbatim = false;   // the costly drafter's own probabilities shape the tree
  bool chain_seed = false;
};

// Merges all drafters into one tree for each sequence. It sizes the trees, and decides how many passes of a costly
// drafter to pay for, so as to maximise expected tokens over measured time. docs/speculation.md gives the rules.
class Speculator {
 public:
  // Returns the time in milliseconds. Tests supply their own.
  using Clock = std::function<double()>;

  explicit Speculator(std::vector<std::unique_ptr<Drafter>> free, std::unique_ptr<CostlyDrafter> costly = nullptr,
                      Pins pins = {}, Clock clock = {});

  std::span<const std::unique_ptr<Drafter>> drafters() const { return drafters_; }
  // The index after the last drafter's stands for the text that a constraint forces.
  std::string_view name_of(size_t drafter) const {
    return drafter < drafters_.size() ? drafters_[drafter]->name() : "grammar";
  }
  double now() const { return clock_(); }
  const Pins& pins() const { return pins_; }
  // For a costly drafter that has never answered, by one that needs no `begin`.
  void replace_costly(std::unique_ptr<CostlyDrafter> costly);
  void expect_mixture(Mixture mixture) { cost_.set_mixture(mixture); }
  double pass_milliseconds(int rows) const { return cost_.milliseconds(rows); }
  // What the latest pass would have taken with this many rows. A stall in it counts alike for both.
  double latest_pass_with(int rows) const { return latest_slowness_ * cost_.milliseconds(rows); }

  void begin(SequenceId sequence, const Brief& brief);
  // The trees share one pass, which has a row for each root and `other_rows` more. It reads `company` cached
  // positions beside those of its longest sequence. With a gap, there are no trees unless a pass is worth sending.
  std::vector<Draft> draft(std::span<const DraftRequest> requests, int other_rows, int company = 0,
                           const Outlook& outlook = {});
  void observe_pass(int rows, int roots, double milliseconds);
  // A pass that waited for something else too, and so says nothing about later ones.
  void observe_stall(int rows, double milliseconds) { latest_slowness_ = milliseconds / cost_.milliseconds(rows); }
  // Gives the costs a start and no more: a prompt's rows are cheaper than a tree's, which each need logits.
  void observe_prefill(int rows, double milliseconds) { cost_.start_from_prefill(rows, milliseconds); }
  // The target's logits at a verified node, accepted or not.
  void observe(const Query& node, Scores logits);
  void observe_taps(SequenceId sequence, int position, std::span<const float> taps) {
    if (costly_ != nullptr) costly_->observe_taps(sequence, position, taps);
  }
  // `context` has gained `count` tokens. If the epoch `continues`, the last of them is a node that was sent.
  void commit(SequenceId sequence, std::span<const Token> context, int count, bool continues = false);
  // The request's share of a step was `spent` milliseconds, for what would have taken `plain` without drafts.
  void account(SequenceId sequence, double spent, double plain);
  void fork(SequenceId from, SequenceId to, size_t length);
  void release(SequenceId sequence);
  size_t bytes(Selection sequences) const;
  size_t new_table_bytes(std::string_view tenant) const;
  bool drop_table(bool only_idle);

  // Costs and acceptance, which hold nothing of users' text. Records that do not fit are ignored.
  Records export_tuning();
  void import_tuning(const Records& records);

 private:
  static constexpr std::array kFirstGains = {0.5f, 0.4f, 0.25f, 0.15f, 0.05f, 0.01f};

  // The best trees for the lattices as they stand.
  struct Choice {
    std::vector<Lattice::Grown> trees;
    std::vector<int> sizes;   // how many nodes of each to verify, root included
    double tokens;            // expected
    double entry_chance = 0;  // that the target comes to a new node
    int rows;
    double pass_milliseconds;

    double rate(double draft_milliseconds) const { return tokens / (draft_milliseconds + pass_milliseconds); }
  };

  struct Round {
    std::vector<Lattice*> lattices;
    Outlook outlook;
    int roots;
    double start;
    int max_rows = 0;
    float min_chance = 0;
    float boldness = 1;  // scales the chances below which nothing is tried
    double credit = 0;   // of all its requests
    double reading = 0;  // an investment, so not counted as this round's drafting
    int passes = 0;
  };

  struct Question {
    Lattice* lattice;
    Spot* spot;
  };

  double drafting_time(const Round& round) const { return now() - round.start - round.reading; }
  Round open_round(std::span<const DraftRequest> requests, int other_rows, const Outlook& outlook);
  bool is_worth_sending(const Round& round, const Choice& choice) const;
  int affordable_nodes(const Round& round, double draft_milliseconds) const;
  float min_chance(const Round& round) const;
  Choice choose(const Round& round, double draft_milliseconds) const;
  std::vector<Question> frontier(const Round& round, const Choice& choice);
  double startup_milliseconds(const DraftRequest& request) const;
  bool is_worth_asking(const Round& round, const Choice& present, std::span<const Question> questions);
  void ask(Round& round, std::span<const Question> questions);
  void add_levels(Round& round, Choice& choice);
  void add_blocks(Round& round, Choice& choice);
  void learn(const Spot& spot, Token actual);
  template <class Visitor>
  void visit_learned(Visitor visit);

  std::vector<std::unique_ptr<Drafter>> drafters_;  // the costly one last
  CostlyDrafter* costly_;
  Pins pins_;
  Clock clock_;
  Calibration calibration_;
  ForcedRates forced_rates_;
  CostCurve cost_;
  double latest_slowness_ = 1;  // of the latest pass, over the curve
  CostCurve draft_cost_;
  // What the costly drafter's answer adds to the best child's chance, by the chance that it had before. For a block
  // drafter: the time that a block saves, in units of a few passes, by the chance of the root's best child.
  std::array<float, kFirstGains.size()> gains_ = kFirstGains;
  bool is_retrying_ = false;             // the costly drafter is not expected to pay in this round
  double unconsulted_milliseconds_ = 0;  // of decoding, since the costly drafter last answered
  std::map<SequenceId, Ledger> ledgers_;
  std::map<SequenceId, Lattice> lattices_;  // of the open epochs
};

}  // namespace hunch

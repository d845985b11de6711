#include "speculate/speculator.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

#include "base/stopwatch.h"

namespace hunch {
namespace {

// No row is so cheap that a lower acceptance probability pays for it.
constexpr float kMinProbability = 0.015f;
// The same for a ring's pass of drafts alone. It has no cheap rows to fill, and its time could go to likelier drafts.
constexpr float kMinIdleProbability = 0.08f;

// Keeps a draft model's place until there is one.
class SilentDrafter final : public DrafterWithWeights {
  std::string_view name() const override { return "model"; }
  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override {
    return std::vector<std::vector<Proposal>>(queries.size());
  }
  double relative_cost() const override { return 1; }
  int backlog(SequenceId, std::span<const Token>) const override { return 0; }
  int prefill(SequenceId, std::span<const Token>, int) override { return 0; }
  bool can_answer(SequenceId, std::span<const Token>) const override { return false; }
};

// Marks the first `size` nodes as sent.
Draft mark_sent(ProposalTrie::Grown&& grown, int size) {
  auto& [tree, entries] = grown;
  tree.truncate(size);
  std::vector<int> drafters(size);
  for (int node = 1; node < size; ++node) {
    drafters[node] =
        std::ranges::find(entries[tree[node].parent]->children, tree[node].token, &Candidate::token)->drafter;
    entries[node]->is_sent = true;
  }
  return {std::move(tree), std::move(drafters)};
}

}  // namespace

Speculator::Speculator(std::vector<std::unique_ptr<Drafter>> lookup, std::unique_ptr<DrafterWithWeights> neural,
                       Pins pins, Clock clock)
    : drafters_(std::move(lookup)),
      pins_(pins),
      clock_(clock ? std::move(clock) : [watch = Stopwatch()] { return watch.milliseconds(); }),
      calibration_(drafters_.size(), pins.uses_raw_priors) {
  if (neural) replace_neural(std::move(neural));
}

void Speculator::replace_neural(std::unique_ptr<DrafterWithWeights> neural) {
  if (!neural) neural = std::make_unique<SilentDrafter>();
  if (neural_ == nullptr) drafters_.emplace_back();
  for (auto& [sequence, trie] : tries_) trie.forget_neural();
  neural_ = neural.get();
  tap_reader_ = dynamic_cast<TapReader*>(neural_);
  block_proposer_ = dynamic_cast<BlockProposer*>(neural_);
  drafters_.back() = std::move(neural);
  calibration_ = Calibration(drafters_.size(), pins_.uses_raw_priors);
  draft_cost_ = {};
  gains_ = kInitialGains;
  watch_.reset();
}

Speculator::Round Speculator::open_round(std::span<const DraftRequest> requests, int other_rows,
                                         const PassOverlap& overlap) {
  Round round{.overlap = overlap, .start = now()};
  round.roots = overlap.idle ? 0 : static_cast<int>(requests.size()) + other_rows;
  // On a ring, the longer the links' delay, the more an accepted draft saves, and the less the cost of small passes
  // matters.
  const double work = cost_.milliseconds(1);
  round.threshold_scale = static_cast<float>(std::max(work / (work + overlap.delay), 0.25));
  round.max_rows = cost_.max_useful_rows();
  if (!overlap.idle && overlap.delay < work) round.max_rows = cost_.rows_to_allow(round.roots);
  round.min_probability = std::max(min_probability(round), static_cast<float>(overlap.min_probability));
  for (const DraftRequest& request : requests) {
    const size_t lookup_count = drafters_.size() - (neural_ != nullptr ? 1 : 0);
    if (!overlap.idle) tries_.erase(request.sequence);
    ProposalTrie& trie =
        tries_.try_emplace(request.sequence, request, drafters_, lookup_count, calibration_, forced_rates_)
            .first->second;
    trie.renew(request);
    if (!pins_.nodes) trie.limit_constraint_time(budgets_[request.sequence].constraint_allowance());
    round.tries.push_back(&trie);
    round.spare_time += budgets_[request.sequence].spare_time();
  }
  // The idle time is only an estimate, so requests that have lost time together stop filling it.
  if (overlap.idle && overlap.idle->is_shared && round.spare_time < 0) round.max_rows = 0;
  // A lone request may draft past the idle time, with time that it has saved.
  const double saved = overlap.idle && !overlap.idle->is_shared ? std::max(round.spare_time, 0.0) : 0;
  if (overlap.idle) round.spare_time = round.max_rows > 0 ? overlap.idle->milliseconds + saved : 0;
  return round;
}

std::vector<Draft> Speculator::draft(std::span<const DraftRequest> requests, int other_rows, int other_positions,
                                     const PassOverlap& overlap) {
  std::vector<Draft> drafts;
  if (requests.empty()) return drafts;
  cost_.set_other_positions(other_positions);
  Round round = open_round(requests, other_rows, overlap);
  Choice choice = choose(round, 0);
  if (neural_ != nullptr && pins_.passes != 0) {
    draft_cost_.start_from(cost_, neural_->relative_cost());
    if (block_proposer_ != nullptr) {
      add_blocks(round, choice);
    } else {
      add_levels(round, choice);
    }
  }
  // Where many rows are cheap, as on a GPU, less likely nodes fill them. They are added last, to keep small the trees
  // that are regrown after each answer of the neural drafter.
  if (cost_.max_useful_rows() > CostCurve::kMaxRows && round.roots <= 1 && !pins_.nodes) {
    round.min_probability *= static_cast<float>(CostCurve::kMaxRows) / static_cast<float>(cost_.max_useful_rows());
    choice = choose(round, drafting_time(round));
  }
  if (round.passes == 0) since_neural_answer_ += choice.pass_milliseconds;

  const bool sends = is_worth_sending(round, choice);
  for (size_t i = 0; i < requests.size(); ++i) {
    budgets_[requests[i].sequence].constraint_time += round.tries[i]->constraint_time();
    if (sends) drafts.push_back(mark_sent(std::move(choice.trees[i]), choice.sizes[i]));
  }
  return drafts;
}

bool Speculator::is_worth_sending(const Round& round, const Choice& choice) const {
  const std::optional<IdleTime>& idle = round.overlap.idle;
  if (!idle) return true;
  return choice.rows > 0 && idle->is_worth_sending(now() - round.start, cost_.milliseconds(choice.rows), choice.tokens,
                                                   choice.reach_probability);
}

// The most nodes that the round can pay for. Every draft may be rejected, so the time of the tree's rows must fit in
// the budget, like that of the drafting before them. One node is always allowed, except in a ring's idle time.
int Speculator::affordable_nodes(const Round& round, double draft_milliseconds) const {
  if (const std::optional<IdleTime>& idle = round.overlap.idle) {
    int rows = round.max_rows;
    const double left = idle->milliseconds - draft_milliseconds - round.prefill_time;
    while (idle->is_shared && rows > 0 && idle->blocking_share * cost_.milliseconds(rows) > left) --rows;
    return rows;
  }
  const double plain = cost_.milliseconds(round.roots);
  const double limit =
      plain + std::max(round.spare_time - draft_milliseconds, TimeBudget::kTolerance * (plain + round.overlap.delay));
  int rows = round.max_rows;
  while (rows > round.roots + 1 && cost_.milliseconds(rows) > limit) --rows;
  return std::max(rows - round.roots, 0);
}

// The acceptance probability below which no node is considered. When many requests share a pass, only likely nodes can
// pay for their rows, and looking for others would cost more than they bring.
float Speculator::min_probability(const Round& round) const {
  constexpr double kMargin = 0.7;  // for errors of the cost curve
  if (round.roots <= 1) return round.threshold_scale * (round.overlap.idle ? kMinIdleProbability : kMinProbability);
  const double plain = cost_.milliseconds(round.roots);
  double cheapest_row = plain;
  for (int nodes = (round.roots + 1) / 2; nodes <= cost_.max_useful_rows(); ++nodes)
    cheapest_row = std::min(cheapest_row, (cost_.milliseconds(round.roots + nodes) - plain) / nodes);
  const double pass = plain + round.overlap.wait / round.overlap.factor;
  return std::max(kMinProbability, static_cast<float>(kMargin * cheapest_row * (round.roots - 1) / pass));
}

Speculator::Choice Speculator::choose(const Round& round, double draft_milliseconds) const {
  const Growth growth = pins_.nodes ? Growth{.budget = *pins_.nodes, .chain_seed = pins_.chain_seed}
                                    : Growth{.budget = affordable_nodes(round, draft_milliseconds),
                                             .min_score = std::log(round.min_probability)};
  Choice choice{.sizes = std::vector<int>(round.tries.size(), 1), .tokens = static_cast<double>(round.roots)};
  // Each tree is in descending order, so the best nodes overall are a prefix of each.
  std::vector<std::tuple<double, int, int>> nodes;  // probability, tree, negated node
  for (int index = 0; index < round.tries.size(); ++index) {
    const ProposalTrie::Grown& grown = choice.trees.emplace_back(round.tries[index]->grow(growth));
    for (int node = 1, added = 0; node < grown.tree.size() && added < growth.budget; ++node) {
      if (grown.is_sent(node)) continue;
      nodes.emplace_back(std::exp(grown.tree[node].score), index, -node);
      ++added;
    }
  }
  std::sort(nodes.rbegin(), nodes.rend());

  const auto milliseconds = [&](int rows) {
    return round.overlap.factor * cost_.optimistic_milliseconds(std::max(rows, 1)) + round.overlap.wait;
  };
  int count = static_cast<int>(nodes.size());
  if (!pins_.nodes) {
    std::vector<double> probabilities(std::min(count, growth.budget));
    for (size_t i = 0; i < probabilities.size(); ++i) probabilities[i] = std::get<0>(nodes[i]);
    count = best_size(probabilities, round.roots, draft_milliseconds, milliseconds).nodes;
  }
  for (const auto& [probability, index, minus_node] : std::span(nodes).first(count)) {
    const ProposalTrie::Grown& grown = choice.trees[index];
    choice.tokens += probability;
    choice.reach_probability += grown.is_sent(grown.tree[-minus_node].parent) ? probability : 0;
    choice.sizes[index] = std::max(choice.sizes[index], 1 - minus_node);
  }
  choice.rows = round.roots + count;
  choice.pass_milliseconds = milliseconds(choice.rows);
  return choice;
}

// Every proposal at an accepted node has been tested, whether or not it was in the tree. So the acceptance rates stay
// current while no draft is verified, and drafting resumes by itself.
void Speculator::commit(SequenceId sequence, std::span<const Token> context, int count, bool continues) {
  const std::span<const Token> tokens = context.last(count);
  const auto trie = tries_.find(sequence);
  std::vector<const TrieEntry*> entries(count);  // null where the drafters were not asked
  for (int i = 0; trie != tries_.end() && i < count; ++i) {
    entries[i] = trie->second.find(tokens.first(i));
    if (entries[i] == nullptr || !trie->second.knows_neural()) continue;
    learn(*entries[i], tokens[i]);
    if (i == 0) watch(trie->second, tokens[i]);
  }

  std::vector<TokenOutcome> outcomes(count);
  for (size_t drafter = 0; count > 0 && drafter < drafters_.size(); ++drafter) {
    for (int i = 0; i < count; ++i) {
      outcomes[i] = {tokens[i], entries[i] != nullptr ? std::span(entries[i]->evidence.proposals[drafter])
                                                      : std::span<const Proposal>()};
    }
    drafters_[drafter]->commit(sequence, context, outcomes);
  }
  if (continues) {
    trie->second.advance(tokens);
  } else {
    tries_.erase(sequence);
  }
}

void Speculator::observe(const Query& node, Scores logits) {
  for (const auto& drafter : drafters_) drafter->observe(node, logits);
}

void Speculator::observe_pass(int rows, int roots, double milliseconds, double reading) {
  cost_.observe(rows, milliseconds - reading, roots);
  cost_.observe_reading(rows, reading);
  observe_stall(rows, milliseconds);
}

void Speculator::account(SequenceId sequence, double spent, double plain) {
  TimeBudget& budget = budgets_[sequence];
  budget.elapsed += spent;
  budget.saved += plain - spent;
}

void Speculator::begin(SequenceId sequence, const RequestInfo& info) {
  for (const auto& drafter : drafters_) drafter->begin(sequence, info);
}

void Speculator::fork(SequenceId from, SequenceId to, size_t length) {
  for (const auto& drafter : drafters_) drafter->fork(from, to, length);
}

void Speculator::release(SequenceId sequence) {
  for (const auto& drafter : drafters_) drafter->release(sequence);
  if (watch_) watch_->release(sequence);
  budgets_.erase(sequence);
  tries_.erase(sequence);
}

size_t Speculator::bytes(Selection sequences) const {
  size_t total = 0;
  for (const auto& drafter : drafters_) total += drafter->bytes(sequences);
  return total;
}

size_t Speculator::new_table_bytes(std::string_view tenant) const {
  size_t total = 0;
  for (const auto& drafter : drafters_) {
    if (const auto* tables = dynamic_cast<const TenantTables*>(drafter.get())) total += tables->new_table_bytes(tenant);
  }
  return total;
}

bool Speculator::drop_table(bool only_idle) {
  return std::ranges::any_of(drafters_, [&](const auto& drafter) {
    auto* tables = dynamic_cast<TenantTables*>(drafter.get());
    return tables != nullptr && tables->drop_table(only_idle);
  });
}

template <class Visitor>
void Speculator::visit_learned(Visitor visit) {
  const auto each = [&](auto&... numbers) { (visit(numbers), ...); };
  calibration_.visit_learned(each);
  cost_.visit_learned(each);
  draft_cost_.visit_learned(each);
  for (float& gain : gains_) visit(gain);
}

Records Speculator::export_tuning() {
  std::vector<int32_t> words;
  visit_learned([&](auto number) { words.push_back(std::bit_cast<int32_t>(static_cast<float>(number))); });
  // The names of the records are part of the file format.
  return {{"learned", words}, {"unconsulted", {static_cast<int32_t>(std::min(since_neural_answer_, 1e9))}}};
}

void Speculator::import_tuning(const Records& records) {
  const auto record = records.find("learned");
  if (record == records.end() || record->second.size() != export_tuning().at("learned").size()) return;
  const auto is_sane = [](int32_t word) { return std::abs(std::bit_cast<float>(word)) < 1e6f; };
  if (!std::all_of(record->second.begin(), record->second.end(), is_sane)) return;
  auto word = record->second.begin();
  visit_learned([&]<class T>(T& number) { number = static_cast<T>(std::bit_cast<float>(*word++)); });
  // This time carries over, or runs that are each too short for a retry would never ask the neural drafter again.
  if (const auto waited = records.find("unconsulted"); waited != records.end() && waited->second.size() == 1)
    since_neural_answer_ = std::max(waited->second[0], 0);
  cost_.widen_uncertainty();
  draft_cost_.widen_uncertainty();
}

}  // namespace hunch

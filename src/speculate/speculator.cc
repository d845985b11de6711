#include "speculate/speculator.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

#include "base/stopwatch.h"
#include "speculate/sizing.h"

namespace hunch {
namespace {

// No row is so cheap that a smaller chance pays for it.
constexpr float kMinChance = 0.015f;
// A later window has no cheap rows to fill, and its time could go into likelier guesses.
constexpr float kMinLaterChance = 0.08f;

// What a pass of guesses must promise, to take a place in the ring that other requests' tokens might have had.
constexpr double kLeastSharedTokens = 0.5;

// Marks the first `size` nodes as sent.
Draft send(Lattice::Grown&& grown, int size) {
  auto& [tree, spots] = grown;
  tree.truncate(size);
  std::vector<int> drafters(size);
  for (int node = 1; node < size; ++node) {
    drafters[node] = std::ranges::find(spots[tree[node].parent]->children, tree[node].token, &Chance::token)->drafter;
    spots[node]->is_sent = true;
  }
  return {std::move(tree), std::move(drafters)};
}

}  // namespace

Speculator::Speculator(std::vector<std::unique_ptr<Drafter>> free, std::unique_ptr<CostlyDrafter> costly, Pins pins,
                       Clock clock)
    : drafters_(std::move(free)),
      costly_(costly.get()),
      pins_(pins),
      clock_(clock ? std::move(clock) : [watch = Stopwatch()] { return watch.milliseconds(); }),
      calibration_(drafters_.size() + (costly ? 1 : 0), pins.is_verbatim) {
  if (costly) drafters_.push_back(std::move(costly));
}

void Speculator::replace_costly(std::unique_ptr<CostlyDrafter> costly) {
  costly_ = costly.get();
  drafters_.back() = std::move(costly);
  draft_cost_ = {};
}

Speculator::Round Speculator::open_round(std::span<const DraftRequest> requests, int other_rows,
                                         const Outlook& outlook) {
  Round round{.outlook = outlook, .start = now()};
  round.roots = outlook.gap ? 0 : static_cast<int>(requests.size()) + other_rows;
  // The longer the links' delay, the more a right guess saves, and the less it matters what small passes cost.
  const double work = cost_.milliseconds(1);
  round.boldness = static_cast<float>(std::max(work / (work + outlook.delay), 0.25));
  round.max_rows = cost_.reach();
  if (!outlook.gap && outlook.delay < work) round.max_rows = cost_.rows_to_allow(round.roots);
  round.min_chance = min_chance(round);
  for (const DraftRequest& request : requests) {
    const size_t free = drafters_.size() - (costly_ != nullptr ? 1 : 0);
    if (!outlook.gap) lattices_.erase(request.sequence);
    Lattice& lattice =
        lattices_.try_emplace(request.sequence, request, drafters_, free, calibration_, forced_rates_).first->second;
    lattice.renew(request);
    if (!pins_.nodes) lattice.limit_guiding(ledgers_[request.sequence].guiding_allowance());
    round.lattices.push_back(&lattice);
    round.credit += ledgers_[request.sequence].credit();
  }
  // A gap is only an estimate, so requests that have lost time together stop filling it.
  if (outlook.gap && outlook.gap->is_shared && round.credit < 0) round.max_rows = 0;
  if (outlook.gap) round.credit = round.max_rows > 0 ? outlook.gap->milliseconds : 0;
  return round;
}

std::vector<Draft> Speculator::draft(std::span<const DraftRequest> requests, int other_rows, int company,
                                     const Outlook& outlook) {
  std::vector<Draft> drafts;
  if (requests.empty()) return drafts;
  cost_.set_company(company);
  Round round = open_round(requests, other_rows, outlook);
  Choice choice = choose(round, 0);
  if (costly_ != nullptr && pins_.passes != 0) {
    draft_cost_.start_from(cost_, costly_->relative_cost());
    costly_->block_depth() > 0 ? add_blocks(round, choice) : add_levels(round, choice);
  }
  // Where many rows are cheap, less likely nodes fill them. The tree is regrown after every answer of a costly drafter,
  // so they come last.
  if (cost_.reach() > CostCurve::kMaxRows && round.roots <= 1 && !pins_.nodes) {
    round.min_chance *= static_cast<float>(CostCurve::kMaxRows) / static_cast<float>(cost_.reach());
    choice = choose(round, drafting_time(round));
  }
  if (round.passes == 0) unconsulted_milliseconds_ += choice.pass_milliseconds;

  const bool sends = is_worth_sending(round, choice);
  for (size_t i = 0; i < requests.size(); ++i) {
    ledgers_[requests[i].sequence].guiding += round.lattices[i]->guiding_milliseconds();
    if (sends) drafts.push_back(send(std::move(choice.trees[i]), choice.sizes[i]));
  }
  return drafts;
}

// Sending before the next answer gains the rest of the gap if the guesses are right. If it lasts beyond the gap, it
// may hold up a pass that is certainly needed.
bool Speculator::is_worth_sending(const Round& round, const Choice& choice) const {
  const std::optional<Gap>& gap = round.outlook.gap;
  if (!gap) return true;
  if (choice.rows == 0 || gap->share == 0) return choice.rows > 0;
  const double left = gap->milliseconds - (now() - round.start);
  const double overrun = gap->share * cost_.milliseconds(choice.rows) - left;
  if (gap->is_shared) return overrun <= 0 && choice.tokens >= kLeastSharedTokens;
  const double stake = std::max(gap->stake - choice.entry_chance, 0.0);
  return overrun <= 0 || choice.entry_chance * left >= stake * overrun;
}

// Every guess may be wrong, so the rows of a tree are staked like the drafting before them.
int Speculator::affordable_nodes(const Round& round, double draft_milliseconds) const {
  if (const std::optional<Gap>& gap = round.outlook.gap) {
    int rows = round.max_rows;
    const double left = gap->milliseconds - draft_milliseconds - round.reading;
    while (gap->is_shared && rows > 0 && gap->share * cost_.milliseconds(rows) > left) --rows;
    return rows;
  }
  const double bare = cost_.milliseconds(round.roots);
  const double limit =
      bare + std::max(round.credit - draft_milliseconds, Ledger::kTolerance * (bare + round.outlook.delay));
  int rows = round.max_rows;
  while (rows > round.roots + 1 && cost_.milliseconds(rows) > limit) --rows;
  return std::max(rows - round.roots, 0);
}

// In a crowded pass, only likely nodes can pay for their rows. Looking for others would cost more than they bring.
float Speculator::min_chance(const Round& round) const {
  constexpr double kMargin = 0.7;  // for errors of the curve
  if (round.roots <= 1) return round.boldness * (round.outlook.gap ? kMinLaterChance : kMinChance);
  const double bare = cost_.milliseconds(round.roots);
  double cheapest_row = bare;
  for (int nodes = (round.roots + 1) / 2; nodes <= cost_.reach(); ++nodes)
    cheapest_row = std::min(cheapest_row, (cost_.milliseconds(round.roots + nodes) - bare) / nodes);
  const double pass = bare + round.outlook.wait / round.outlook.factor;
  return std::max(kMinChance, static_cast<float>(kMargin * cheapest_row * (round.roots - 1) / pass));
}

Speculator::Choice Speculator::choose(const Round& round, double draft_milliseconds) const {
  const Growth growth = pins_.nodes ? Growth{.budget = *pins_.nodes, .chain_seed = pins_.chain_seed}
                                    : Growth{.budget = affordable_nodes(round, draft_milliseconds),
                                             .min_score = std::log(round.min_chance)};
  Choice choice{.sizes = std::vector<int>(round.lattices.size(), 1), .tokens = static_cast<double>(round.roots)};
  // Each tree is in descending order, so the best nodes overall are a prefix of each.
  std::vector<std::tuple<double, int, int>> nodes;  // chance, tree, minus the node
  for (int index = 0; index < round.lattices.size(); ++index) {
    const Lattice::Grown& grown = choice.trees.emplace_back(round.lattices[index]->grow(growth));
    for (int node = 1, added = 0; node < grown.tree.size() && added < growth.budget; ++node) {
      if (grown.is_sent(node)) continue;
      nodes.emplace_back(std::exp(grown.tree[node].score), index, -node);
      ++added;
    }
  }
  std::sort(nodes.rbegin(), nodes.rend());

  const auto milliseconds = [&](int rows) {
    return round.outlook.factor * cost_.hopeful_milliseconds(std::max(rows, 1)) + round.outlook.wait;
  };
  int count = static_cast<int>(nodes.size());
  if (!pins_.nodes) {
    std::vector<double> chances(std::min(count, growth.budget));
    for (size_t i = 0; i < chances.size(); ++i) chances[i] = std::get<0>(nodes[i]);
    count = best_size(chances, round.roots, draft_milliseconds, milliseconds).nodes;
  }
  for (const auto& [chance, index, minus_node] : std::span(nodes).first(count)) {
    const Lattice::Grown& grown = choice.trees[index];
    choice.tokens += chance;
    choice.entry_chance += grown.is_sent(grown.tree[-minus_node].parent) ? chance : 0;
    choice.sizes[index] = std::max(choice.sizes[index], 1 - minus_node);
  }
  choice.rows = round.roots + count;
  choice.pass_milliseconds = milliseconds(choice.rows);
  return choice;
}

// Every proposal at an accepted node was tested, whether or not it made the tree. So the rates stay current while
// nothing is being verified, and drafting resumes by itself.
void Speculator::commit(SequenceId sequence, std::span<const Token> context, int count, bool continues) {
  const std::span<const Token> tokens = context.last(count);
  const auto lattice = lattices_.find(sequence);
  std::vector<const Spot*> spots(count);  // null where the drafters were not asked
  for (int i = 0; lattice != lattices_.end() && i < count; ++i) {
    spots[i] = lattice->second.find(tokens.first(i));
    if (spots[i] != nullptr) learn(*spots[i], tokens[i]);
  }

  std::vector<Verdict> verdicts(count);
  for (size_t drafter = 0; count > 0 && drafter < drafters_.size(); ++drafter) {
    for (int i = 0; i < count; ++i) {
      verdicts[i] = {tokens[i],
                     spots[i] != nullptr ? std::span(spots[i]->evidence.offers[drafter]) : std::span<const Proposal>()};
    }
    drafters_[drafter]->commit(sequence, context, verdicts);
  }
  if (continues) {
    lattice->second.advance(tokens);
  } else {
    lattices_.erase(sequence);
  }
}

void Speculator::observe(const Query& node, Scores logits) {
  for (const auto& drafter : drafters_) drafter->observe(node, logits);
}

void Speculator::observe_pass(int rows, int roots, double milliseconds) {
  cost_.observe(rows, milliseconds, roots);
  observe_stall(rows, milliseconds);
}

void Speculator::account(SequenceId sequence, double spent, double plain) {
  Ledger& ledger = ledgers_[sequence];
  ledger.elapsed += spent;
  ledger.saved += plain - spent;
}

void Speculator::begin(SequenceId sequence, const Brief& brief) {
  for (const auto& drafter : drafters_) drafter->begin(sequence, brief);
}

void Speculator::fork(SequenceId from, SequenceId to, size_t length) {
  for (const auto& drafter : drafters_) drafter->fork(from, to, length);
}

void Speculator::release(SequenceId sequence) {
  for (const auto& drafter : drafters_) drafter->release(sequence);
  ledgers_.erase(sequence);
  lattices_.erase(sequence);
}

size_t Speculator::bytes(Selection sequences) const {
  size_t total = 0;
  for (const auto& drafter : drafters_) total += drafter->bytes(sequences);
  return total;
}

size_t Speculator::new_table_bytes(std::string_view tenant) const {
  size_t total = 0;
  for (const auto& drafter : drafters_) total += drafter->new_table_bytes(tenant);
  return total;
}

bool Speculator::drop_table(bool only_idle) {
  return std::ranges::any_of(drafters_, [&](const auto& drafter) { return drafter->drop_table(only_idle); });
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
  return {{"learned", words}, {"unconsulted", {static_cast<int32_t>(std::min(unconsulted_milliseconds_, 1e9))}}};
}

void Speculator::import_tuning(const Records& records) {
  const auto record = records.find("learned");
  if (record == records.end() || record->second.size() != export_tuning().at("learned").size()) return;
  const auto is_sane = [](int32_t word) { return std::abs(std::bit_cast<float>(word)) < 1e6f; };
  if (!std::all_of(record->second.begin(), record->second.end(), is_sane)) return;
  auto word = record->second.begin();
  visit_learned([&]<class T>(T& number) { number = static_cast<T>(std::bit_cast<float>(*word++)); });
  // Otherwise runs that are each too short for a retry would never take a dropped drafter back.
  if (const auto waited = records.find("unconsulted"); waited != records.end() && waited->second.size() == 1)
    unconsulted_milliseconds_ = std::max(waited->second[0], 0);
  cost_.doubt();
  draft_cost_.doubt();
}

}  // namespace hunch

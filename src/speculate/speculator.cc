#include "speculate/speculator.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/stopwatch.h"
#include "speculate/sizing.h"

namespace hunch {
namespace {

// No row is so cheap that a smaller chance pays for it.
constexpr float kMinChance = 0.015f;

// The costly drafter hears of nodes at least this likely, and of so many of each tree in one pass.
constexpr float kMinQuestionChance = 0.1f;
constexpr int kMaxQuestions = 8;
constexpr int kMaxPasses = 16;

// The share of the time that goes into retrying a drafter that does not seem to pay.
constexpr double kRetryShare = 0.005;
constexpr float kGainStep = 1.0f / 12;

int gain_class(float chance) {
  constexpr std::array kStarts = {0.15f, 0.3f, 0.5f, 0.75f, 0.92f};
  return static_cast<int>(std::upper_bound(kStarts.begin(), kStarts.end(), chance) - kStarts.begin());
}

}  // namespace

int Draft::drafter_of(int node) const {
  const std::vector<Chance>& siblings = spots[tree[node].parent]->children;
  return std::find_if(siblings.begin(), siblings.end(), [&](const Chance& c) { return c.token == tree[node].token; })
      ->drafter;
}

Speculator::Speculator(std::vector<std::unique_ptr<Drafter>> free, std::unique_ptr<CostlyDrafter> costly, Pins pins,
                       Clock clock)
    : drafters_(std::move(free)),
      costly_(costly.get()),
      pins_(pins),
      clock_(clock ? std::move(clock) : [watch = Stopwatch()] { return watch.milliseconds(); }),
      calibration_(drafters_.size() + (costly ? 1 : 0)) {
  if (costly) drafters_.push_back(std::move(costly));
}

std::vector<Draft> Speculator::draft(std::span<const DraftRequest> requests, int other_rows, int company) {
  std::vector<Draft> drafts;
  if (requests.empty()) return drafts;
  cost_.set_company(company);
  const int roots = static_cast<int>(requests.size()) + other_rows;
  Round round{.roots = roots, .start = now(), .max_rows = cost_.rows_to_allow(roots)};
  round.min_chance = min_chance(round);
  for (const DraftRequest& request : requests) {
    round.credit += ledgers_[request.sequence].credit();
    round.lattices.push_back(std::make_unique<Lattice>(
        request, drafters_, drafters_.size() - (costly_ != nullptr ? 1 : 0), calibration_, forced_rates_));
    if (!pins_.nodes) round.lattices.back()->limit_guiding(ledgers_[request.sequence].guiding_allowance());
  }
  if (costly_ != nullptr) draft_cost_.start_from(cost_, costly_->relative_cost());

  Choice choice = choose(round, 0);
  while (costly_ != nullptr && round.passes < pins_.passes.value_or(kMaxPasses)) {
    const std::vector<Question> questions = frontier(round, choice);
    if (questions.empty() || !(pins_.passes || is_worth_asking(round, choice, questions))) break;
    ask(round, questions);
    choice = choose(round, drafting_time(round));
  }
  if (round.passes == 0) unconsulted_milliseconds_ += choice.pass_milliseconds;

  for (size_t i = 0; i < requests.size(); ++i) {
    auto& [tree, spots] = choice.trees[i];
    tree.truncate(choice.sizes[i]);
    ledgers_[requests[i].sequence].guiding += round.lattices[i]->guiding_milliseconds();
    drafts.push_back({std::move(tree), std::move(spots), std::move(round.lattices[i])});
  }
  return drafts;
}

// Every guess may be wrong, so the rows of a tree are staked like the drafting before them.
int Speculator::affordable_nodes(const Round& round, double draft_milliseconds) const {
  const double bare = cost_.milliseconds(round.roots);
  const double limit = bare + std::max(round.credit - draft_milliseconds, Ledger::kTolerance * bare);
  int rows = round.max_rows;
  while (rows > round.roots + 1 && cost_.milliseconds(rows) > limit) --rows;
  return std::max(rows - round.roots, 0);
}

// In a crowded pass, only likely nodes can pay for their rows. Looking for others would cost more than they bring.
float Speculator::min_chance(const Round& round) const {
  constexpr double kMargin = 0.7;  // for errors of the curve
  const double bare = cost_.milliseconds(round.roots);
  double cheapest_row = bare;
  for (int nodes = (round.roots + 1) / 2; nodes <= CostCurve::kMaxRows; ++nodes)
    cheapest_row = std::min(cheapest_row, (cost_.milliseconds(round.roots + nodes) - bare) / nodes);
  return std::max(kMinChance, static_cast<float>(kMargin * cheapest_row * (round.roots - 1) / bare));
}

Speculator::Choice Speculator::choose(const Round& round, double draft_milliseconds) const {
  const Growth growth = pins_.nodes ? Growth{.budget = *pins_.nodes}
                                    : Growth{.budget = affordable_nodes(round, draft_milliseconds),
                                             .min_score = std::log(round.min_chance)};
  Choice choice{.sizes = std::vector<int>(round.lattices.size(), 1), .tokens = static_cast<double>(round.roots)};
  // Each tree is in descending order, so the best nodes overall are a prefix of each.
  std::vector<std::pair<double, int>> nodes;  // chance, tree
  for (int index = 0; index < round.lattices.size(); ++index) {
    const DraftTree& tree = choice.trees.emplace_back(round.lattices[index]->grow(growth)).tree;
    for (int node = 1; node < tree.size(); ++node) nodes.emplace_back(std::exp(tree[node].score), index);
  }
  std::sort(nodes.rbegin(), nodes.rend());

  int count = static_cast<int>(nodes.size());
  if (!pins_.nodes) {
    std::vector<double> chances(std::min(count, growth.budget));
    for (size_t i = 0; i < chances.size(); ++i) chances[i] = nodes[i].first;
    count = best_size(chances, round.roots, draft_milliseconds, [&](int rows) {
              return cost_.hopeful_milliseconds(rows);
            }).nodes;
  }
  for (int i = 0; i < count; ++i) {
    choice.tokens += nodes[i].first;
    ++choice.sizes[nodes[i].second];
  }
  choice.pass_milliseconds = cost_.hopeful_milliseconds(round.roots + count);
  return choice;
}

// Reading that must come before the first answer of a round.
double Speculator::startup_milliseconds(const DraftRequest& request) const {
  const int backlog = std::min(costly_->backlog(request.sequence, request.context), CostlyDrafter::kMinReading);
  return draft_cost_.milliseconds(std::max(backlog, 1)) - draft_cost_.milliseconds(1);
}

// The chosen nodes that the costly drafter has not answered for. Parents come first, so it never lacks an ancestor.
std::vector<Speculator::Question> Speculator::frontier(const Round& round, const Choice& choice) {
  std::vector<Question> questions;
  double stake = now() - round.start;
  for (size_t index = 0; index < round.lattices.size(); ++index) {
    const auto& [tree, spots] = choice.trees[index];
    Lattice& lattice = *round.lattices[index];
    const DraftRequest& request = lattice.request();
    const double startup = spots[0]->evidence.is_consulted ? 0 : startup_milliseconds(request);
    const double pass = draft_cost_.milliseconds(static_cast<int>(questions.size()) + 1);
    if (!pins_.passes && round.credit < stake + startup + pass) continue;
    stake += startup;

    for (int node = 0, asked = 0; node < choice.sizes[index] && asked < kMaxQuestions; ++node) {
      if (std::exp(tree[node].score) < kMinQuestionChance) break;
      if (spots[node]->evidence.is_consulted || tree[node].depth >= request.max_depth) continue;
      questions.push_back({&lattice, spots[node]});
      ++asked;
    }
  }
  return questions;
}

// Compares the present trees with those that the answers are expected to give.
bool Speculator::is_worth_asking(const Round& round, const Choice& present, std::span<const Question> questions) {
  double cost = draft_cost_.milliseconds(static_cast<int>(questions.size()));
  double startup = 0;
  for (const auto& [lattice, spot] : questions) {
    spot->hope = std::max(gains_[gain_class(spot->unaided)], 0.0f);
    if (spot->path.empty()) startup += startup_milliseconds(lattice->request());
  }
  const double spent = drafting_time(round);
  const Choice hoped = choose(round, spent + cost);
  for (const Question& question : questions) question.spot->hope = 0;

  // Reading serves later rounds too, so this one bears a part.
  const double gain = hoped.tokens / present.rate(spent) - (spent + cost + startup / 3 + hoped.pass_milliseconds);
  if (round.passes == 0) is_retrying_ = gain <= 0;
  if (gain <= 0) return round.passes == 0 && cost + startup < kRetryShare * unconsulted_milliseconds_;
  for (const auto& lattice : round.lattices)
    ledgers_[lattice->request().sequence].costly_gain += gain / static_cast<double>(round.lattices.size());
  return true;
}

void Speculator::ask(Round& round, std::span<const Question> questions) {
  std::vector<Query> queries;
  int rows = 0;
  for (const auto& [lattice, spot] : questions) {
    queries.push_back(lattice->query(*spot));
    if (!spot->path.empty()) {
      ++rows;
      continue;
    }
    const DraftRequest& request = lattice->request();
    Ledger& ledger = ledgers_[request.sequence];
    const double plain_left = request.max_depth * cost_.milliseconds(round.roots) / round.roots;
    double allowance = ledger.reading_allowance(round.credit - round.reading, plain_left, draft_cost_.milliseconds(1));
    if (is_retrying_) allowance = 0;
    if (pins_.passes) allowance = std::numeric_limits<double>::max();
    const double token_milliseconds = draft_cost_.milliseconds(CostCurve::kMaxRows) / CostCurve::kMaxRows;
    const double start = now();
    const int read = costly_->read(request.sequence, request.context,
                                   static_cast<int>(std::clamp(allowance / token_milliseconds, 0.0, 1e6)));
    const double spent = now() - start;
    if (read > 0) draft_cost_.observe(read, spent);
    ledger.reading += spent;
    round.reading += spent;
    rows += costly_->backlog(request.sequence, request.context);
  }

  const double start = now();
  std::vector<std::vector<Proposal>> answers = costly_->propose(queries);
  draft_cost_.observe(std::max(rows, 1), now() - start);
  for (size_t i = 0; i < questions.size(); ++i)
    questions[i].lattice->consult(*questions[i].spot, std::move(answers[i]));
  ++round.passes;
  unconsulted_milliseconds_ = 0;
}

void Speculator::learn(const Spot& spot, Token actual) {
  if (spot.evidence.is_consulted) {
    float& gain = gains_[gain_class(spot.unaided)];
    // Retries are too rare to outweigh a long bad record, so one that succeeds where the others had no idea halves it.
    const std::vector<Proposal>& answer = spot.evidence.offers.back();
    if (is_retrying_ && spot.unaided < 0.5f && !answer.empty() && answer[0].token == actual) {
      calibration_.forgive(drafters_.size() - 1);
      gain = (gain + kFirstGains[gain_class(spot.unaided)]) / 2;
    }
    gain += kGainStep * ((spot.children.empty() ? 0 : spot.children[0].value) - spot.unaided - gain);
    // The free drafters alone decide what is worth asking, so they must stay calibrated while they are never alone.
    Evidence unaided = spot.evidence;
    unaided.offers.back().clear();
    unaided.is_consulted = false;
    calibration_.learn(unaided, actual, false);
  }
  calibration_.learn(spot.evidence, actual);
  spot.guide.teach(forced_rates_, spot.children, actual);
}

// Every proposal at an accepted node was tested, whether or not it made the tree. So the rates stay current while
// nothing is being verified, and drafting resumes by itself.
void Speculator::commit(SequenceId sequence, std::span<const Token> context, const Draft& draft,
                        std::span<const int> path, std::span<const float> logits) {
  const std::span<const Token> tokens = context.last(path.size());
  const bool was_asked = !draft.spots.empty();
  for (size_t i = 0; was_asked && i < path.size(); ++i) learn(*draft.spots[path[i]], tokens[i]);

  const size_t width = logits.size() / draft.tree.size();
  for (int node = draft.tree.size() - 1; node >= 0 && width > 0; --node) {  // the likeliest last, so that they prevail
    const std::vector<Token> guessed = draft.tree.path_to(node);
    const Query query{sequence, context.first(context.size() - path.size()), guessed};
    for (const auto& drafter : drafters_) drafter->observe(query, logits.subspan(node * width, width));
  }

  std::vector<Verdict> verdicts(path.size());
  for (size_t drafter = 0; drafter < drafters_.size(); ++drafter) {
    for (size_t i = 0; i < path.size(); ++i) {
      verdicts[i] = {tokens[i], was_asked ? std::span(draft.spots[path[i]]->evidence.offers[drafter])
                                          : std::span<const Proposal>()};
    }
    drafters_[drafter]->commit(sequence, context, verdicts);
  }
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
}

size_t Speculator::bytes(Selection sequences) const {
  size_t total = 0;
  for (const auto& drafter : drafters_) total += drafter->bytes(sequences);
  return total;
}

bool Speculator::drop_idle_table() {
  return std::ranges::any_of(drafters_, [](const auto& drafter) { return drafter->drop_idle_table(); });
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

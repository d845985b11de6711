// The part of Speculator that decides when the costly drafter pays, asks it, and learns what its answers were worth.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "speculate/speculator.h"

namespace hunch {
namespace {

// The costly drafter hears of nodes at least this likely, and of so many of each tree in one pass.
constexpr float kMinQuestionChance = 0.1f;
constexpr int kMaxQuestions = 8;
constexpr int kMaxPasses = 16;

// The share of the time that goes into retrying a drafter that does not seem to pay.
constexpr double kRetryShare = 0.005;

// The hoped-for tree has only an answer's best child, at its mean chance. A real answer also brings other children and
// a further level, and a doubtful one takes no row. That is worth about the rest of the pass.
constexpr double kShareOfPass = 0.7;

constexpr float kGainStep = 1.0f / 12;
constexpr float kRetriedBlockStep = 0.5f;  // retries are too rare for small steps
// At first, a block is taken to gain as much as so many levels of a draft model.
constexpr double kLevelsABlock = 3;

int gain_class(float chance) {
  constexpr std::array kStarts = {0.15f, 0.3f, 0.5f, 0.75f, 0.92f};
  return static_cast<int>(std::upper_bound(kStarts.begin(), kStarts.end(), chance) - kStarts.begin());
}

}  // namespace

void Speculator::add_levels(Round& round, Choice& choice) {
  while (round.passes < pins_.passes.value_or(kMaxPasses)) {
    const std::vector<Question> questions = frontier(round, choice);
    if (questions.empty() || !(pins_.passes || is_worth_asking(round, choice, questions))) break;
    ask(round, questions);
    choice = choose(round, drafting_time(round));
  }
}

// A block changes the tree at every depth, so its worth is not foreseen but learned: from the calibrated trees before
// and after it, in earlier rounds.
void Speculator::add_blocks(Round& round, Choice& choice) {
  std::vector<Lattice*> ready;
  std::vector<Query> roots;
  float unaided = 0;
  for (Lattice* lattice : round.lattices) {
    const DraftRequest& request = lattice->request();
    if (lattice->has_block() || request.max_depth < 1 || costly_->backlog(request.sequence, request.context) > 0)
      continue;
    ready.push_back(lattice);
    roots.push_back({request.sequence, request.context, {}});
    unaided += lattice->find({})->unaided;
  }
  if (ready.empty()) return;
  const int count = static_cast<int>(ready.size());
  const double cost = draft_cost_.milliseconds(count);
  const double spent = drafting_time(round);
  float& gain = gains_[gain_class(unaided / static_cast<float>(count))];
  const double unit = kLevelsABlock * choice.pass_milliseconds;
  if (!pins_.passes) {
    if (round.credit < spent + cost) return;
    is_retrying_ = choice.rows > 0 && gain * unit <= (1 + round.outlook.margin) * cost;
    if (is_retrying_ && cost >= kRetryShare * unconsulted_milliseconds_) return;
  }

  costly_->draft_blocks(roots);
  for (Lattice* lattice : ready) lattice->open_block(costly_->block_depth());
  Choice aided = choose(round, drafting_time(round));
  draft_cost_.observe(count, drafting_time(round) - spent);
  if (!round.outlook.gap) {
    const double saved = aided.tokens / choice.rate(spent) - spent - aided.pass_milliseconds;
    gain += (is_retrying_ ? kRetriedBlockStep : kGainStep) * (static_cast<float>(saved / unit) - gain);
  }
  choice = std::move(aided);
  ++round.passes;
  unconsulted_milliseconds_ = 0;
}

// Reading that must come before the first answer of a round.
double Speculator::startup_milliseconds(const DraftRequest& request) const {
  const int backlog = std::min(costly_->backlog(request.sequence, request.context), CostlyDrafter::kMinReading);
  return draft_cost_.milliseconds(std::max(backlog, 1)) - draft_cost_.milliseconds(1);
}

// The chosen and sent nodes that the costly drafter has not answered for. Parents come first, so it never lacks an
// ancestor.
std::vector<Speculator::Question> Speculator::frontier(const Round& round, const Choice& choice) {
  std::vector<Question> questions;
  const int room = cost_.reach() / CostCurve::kMaxRows;
  const float least_chance = round.boldness * kMinQuestionChance / static_cast<float>(room);
  double stake = now() - round.start;
  for (size_t index = 0; index < round.lattices.size(); ++index) {
    const auto& [tree, spots] = choice.trees[index];
    Lattice& lattice = *round.lattices[index];
    const DraftRequest& request = lattice.request();
    if (!costly_->can_answer(request.sequence, request.context)) continue;
    const double startup = spots[0]->evidence.is_consulted ? 0 : startup_milliseconds(request);
    const double pass = draft_cost_.milliseconds(static_cast<int>(questions.size()) + 1);
    if (!pins_.passes && round.credit < stake + startup + pass) continue;
    stake += startup;

    for (int node = 0, asked = 0; node < tree.size() && asked < room * kMaxQuestions; ++node) {
      if (std::exp(tree[node].score) < least_chance) break;
      if (node >= choice.sizes[index] && !choice.trees[index].is_sent(node)) continue;
      if (spots[node]->evidence.is_consulted || tree[node].depth >= request.max_depth) continue;
      questions.push_back({&lattice, spots[node]});
      ++asked;
    }
  }
  return questions;
}

// Compares the present trees with those that the answers are expected to give.
bool Speculator::is_worth_asking(const Round& round, const Choice& present, std::span<const Question> questions) {
  if (present.rows == 0) {  // there is nothing better to do in this gap
    is_retrying_ = false;
    return true;
  }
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
  const double price =
      (1 + round.outlook.margin) * (spent + kShareOfPass * cost + startup / 3 + hoped.pass_milliseconds);
  const double gain = hoped.tokens / present.rate(spent) - price;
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
    const int roots = std::max(round.roots, 1);
    const double plain_left = request.max_depth * (cost_.milliseconds(roots) + round.outlook.delay) / roots;
    double allowance = ledger.reading_allowance(round.credit - round.reading, plain_left, draft_cost_.milliseconds(1));
    if (round.outlook.gap) allowance = (round.credit - round.reading) / 2;  // the rest is for using it
    if (is_retrying_) allowance = 0;
    if (pins_.passes) allowance = std::numeric_limits<double>::max();
    const double token_milliseconds = draft_cost_.milliseconds(CostCurve::kMaxRows) / CostCurve::kMaxRows;
    const double start = now();
    const int read = costly_->read(request.sequence, request.context,
                                   static_cast<int>(std::clamp(allowance / token_milliseconds, 0.0, 1e6)));
    const double spent = now() - start;
    if (read > 0) draft_cost_.observe(read, spent);
    if (!round.outlook.gap) ledger.reading += spent;
    round.reading += spent;
    rows += costly_->backlog(request.sequence, request.context);
  }

  const double start = now();
  std::vector<std::vector<Proposal>> answers = costly_->propose(queries);
  draft_cost_.observe(std::max(rows, 1), now() - start);
  for (size_t i = 0; i < questions.size(); ++i) {
    questions[i].lattice->consult(*questions[i].spot, std::move(answers[i]));
    questions[i].lattice->reconsider_parent(*questions[i].spot);
  }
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
    if (costly_->block_depth() == 0)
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

}  // namespace hunch

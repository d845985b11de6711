// The part of Speculator that decides when the neural drafter pays, asks it, and learns what its answers were worth.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "speculate/speculator.h"

namespace hunch {
namespace {

// The neural drafter is asked about nodes at least this likely, and about so many of each tree in one pass.
constexpr float kMinQuestionProbability = 0.1f;
constexpr int kMaxQuestions = 8;
constexpr int kMaxPasses = 16;

// The share of the time that goes into retrying a drafter that does not seem to pay.
constexpr double kRetryShare = 0.005;
// The same while it is open whether the drafter should give way to another. It is within TimeBudget::kTolerance.
constexpr double kTrialShare = 0.02;

constexpr float kGainStep = 1.0f / 12;     // the learning rate of `gains_`
constexpr float kRetriedBlockStep = 0.5f;  // a larger learning rate, since retries are rare
// At first, a block is taken to gain as much as so many levels of a draft model.
constexpr double kLevelsABlock = 3;

int gain_class(float probability) {
  constexpr std::array kStarts = {0.15f, 0.3f, 0.5f, 0.75f, 0.92f};
  return static_cast<int>(std::upper_bound(kStarts.begin(), kStarts.end(), probability) - kStarts.begin());
}

}  // namespace

// Asks a drafter that answers for one level of the trees in each pass, for as long as another pass pays.
void Speculator::add_levels(Round& round, Choice& choice) {
  while (round.passes < pins_.passes.value_or(kMaxPasses)) {
    const std::vector<Question> questions = frontier(round, choice);
    if (questions.empty() || !(pins_.passes || is_worth_asking(round, choice, questions))) break;
    ask(round, questions);
    choice = choose(round, drafting_time(round));
  }
}

// Asks a block drafter, if that has been paying. A block changes the tree at every depth, so its gain cannot be
// forecast. It is learned from the calibrated trees before and after the blocks of earlier rounds.
void Speculator::add_blocks(Round& round, Choice& choice) {
  std::vector<ProposalTrie*> ready;
  std::vector<Query> roots;
  float lookup_probability = 0;
  for (ProposalTrie* trie : round.tries) {
    const DraftRequest& request = trie->request();
    if (!trie->knows_neural() || trie->has_block() || request.max_depth < 1 ||
        neural_->backlog(request.sequence, request.context) > 0)
      continue;
    ready.push_back(trie);
    roots.push_back({request.sequence, request.context, {}});
    lookup_probability += trie->find({})->lookup_probability;
  }
  if (ready.empty()) return;
  const int count = static_cast<int>(ready.size());
  const double cost = draft_cost_.milliseconds(count);
  const double spent = drafting_time(round);
  float& gain = gains_[gain_class(lookup_probability / static_cast<float>(count))];
  const double unit = kLevelsABlock * choice.pass_milliseconds;
  if (!pins_.passes) {
    if (round.spare_time < spent + cost) return;
    is_retrying_ = choice.rows > 0 && gain * unit <= (1 + round.overlap.margin) * cost;
    if (is_retrying_ && cost >= retry_share() * since_neural_answer_) return;
  }

  block_proposer_->draft_blocks(roots);
  for (ProposalTrie* trie : ready) trie->open_block(block_proposer_->block_depth());
  Choice with_blocks = choose(round, drafting_time(round));
  draft_cost_.observe(count, drafting_time(round) - spent);
  if (!round.overlap.idle) {
    const double saved = with_blocks.tokens / choice.rate(spent) - spent - with_blocks.pass_milliseconds;
    gain += (is_retrying_ ? kRetriedBlockStep : kGainStep) * (static_cast<float>(saved / unit) - gain);
  }
  choice = std::move(with_blocks);
  ++round.passes;
  since_neural_answer_ = 0;
}

// The time of the least prefill that the neural drafter needs before its first answer in a round.
double Speculator::startup_milliseconds(const DraftRequest& request) const {
  const int backlog = std::min(neural_->backlog(request.sequence, request.context), DrafterWithWeights::kMinPrefill);
  return draft_cost_.milliseconds(std::max(backlog, 1)) - draft_cost_.milliseconds(1);
}

// The nodes, chosen or in flight, that the neural drafter has not answered for and that the budget can pay for. Parents
// come first, so the drafter never lacks an ancestor.
std::vector<Speculator::Question> Speculator::frontier(const Round& round, const Choice& choice) {
  std::vector<Question> questions;
  const int scale = cost_.max_useful_rows() / CostCurve::kMaxRows;
  const float least_probability = round.threshold_scale * kMinQuestionProbability / static_cast<float>(scale);
  double planned = now() - round.start;
  for (size_t index = 0; index < round.tries.size(); ++index) {
    const auto& [tree, entries] = choice.trees[index];
    ProposalTrie& trie = *round.tries[index];
    const DraftRequest& request = trie.request();
    if (!trie.knows_neural() || !neural_->can_answer(request.sequence, request.context)) continue;
    const double startup = entries[0]->evidence.has_neural_answer ? 0 : startup_milliseconds(request);
    const double pass = draft_cost_.milliseconds(static_cast<int>(questions.size()) + 1);
    if (!pins_.passes && round.spare_time < planned + startup + pass) continue;
    planned += startup;

    for (int node = 0, asked = 0; node < tree.size() && asked < scale * kMaxQuestions; ++node) {
      if (std::exp(tree[node].score) < least_probability) break;
      if (node >= choice.sizes[index] && !choice.trees[index].is_sent(node)) continue;
      if (entries[node]->evidence.has_neural_answer || tree[node].depth >= request.max_depth) continue;
      questions.push_back({&trie, entries[node]});
      ++asked;
    }
  }
  return questions;
}

// Compares the present trees with a forecast of those that the answers would give.
bool Speculator::is_worth_asking(const Round& round, const Choice& present, std::span<const Question> questions) {
  // A ring's idle time has no better use, unless the drafts at hand promise a token.
  const bool is_alone_and_idle = round.overlap.idle && !round.overlap.idle->is_shared;
  if (present.rows == 0 || (is_alone_and_idle && round.passes == 0 && present.tokens < 1)) {
    is_retrying_ = false;
    return true;
  }
  double cost = draft_cost_.milliseconds(static_cast<int>(questions.size()));
  double startup = 0;
  for (const auto& [trie, entry] : questions) {
    entry->expected_gain = std::max(gains_[gain_class(entry->lookup_probability)], 0.0f);
    if (entry->path.empty()) startup += startup_milliseconds(trie->request());
  }
  const double spent = drafting_time(round);
  const Choice forecast = choose(round, spent + cost);
  for (const Question& question : questions) question.entry->expected_gain = 0;

  // The prefill serves later rounds too, so this round bears only a third of it.
  const double price = (1 + round.overlap.margin) * (spent + cost + startup / 3 + forecast.pass_milliseconds);
  const double gain = forecast.tokens / present.rate(spent) - price;
  if (round.passes == 0) is_retrying_ = gain <= 0;
  if (gain <= 0) return round.passes == 0 && cost + startup < retry_share() * since_neural_answer_;
  for (const auto& trie : round.tries)
    budgets_[trie->request().sequence].neural_gain += gain / static_cast<double>(round.tries.size());
  return true;
}

// One pass of the neural drafter. A question about a root first lets it prefill as much as the budget allows.
void Speculator::ask(Round& round, std::span<const Question> questions) {
  std::vector<Query> queries;
  int rows = 0;
  for (const auto& [trie, entry] : questions) {
    queries.push_back(trie->query(*entry));
    if (!entry->path.empty()) {
      ++rows;
      continue;
    }
    const DraftRequest& request = trie->request();
    TimeBudget& budget = budgets_[request.sequence];
    const int roots = std::max(round.roots, 1);
    const double plain_left = request.max_depth * (cost_.milliseconds(roots) + round.overlap.delay) / roots;
    double allowance =
        budget.prefill_allowance(round.spare_time - round.prefill_time, plain_left, draft_cost_.milliseconds(1));
    if (round.overlap.idle)
      allowance = (round.overlap.idle->milliseconds - round.prefill_time) / 2;  // the rest is for the draft passes
    if (is_retrying_) allowance = 0;
    if (pins_.passes) allowance = std::numeric_limits<double>::max();
    const double token_milliseconds = draft_cost_.milliseconds(CostCurve::kMaxRows) / CostCurve::kMaxRows;
    const double start = now();
    const int prefilled = neural_->prefill(request.sequence, request.context,
                                           static_cast<int>(std::clamp(allowance / token_milliseconds, 0.0, 1e6)));
    const double spent = now() - start;
    if (prefilled > 0) draft_cost_.observe(prefilled, spent);
    if (!round.overlap.idle) budget.prefill_time += spent;
    round.prefill_time += spent;
    rows += neural_->backlog(request.sequence, request.context);
  }

  const double start = now();
  std::vector<std::vector<Proposal>> answers = neural_->propose(queries);
  draft_cost_.observe(std::max(rows, 1), now() - start);
  for (size_t i = 0; i < questions.size(); ++i) {
    questions[i].trie->set_neural_answer(*questions[i].entry, std::move(answers[i]));
    questions[i].trie->refresh_parent(*questions[i].entry);
  }
  ++round.passes;
  since_neural_answer_ = 0;
}

double Speculator::retry_share() const { return watch_ && watch_->is_undecided() ? kTrialShare : kRetryShare; }

// Only the root counts, since every drafter is less sure further down. Under a constraint or a high temperature, a miss
// says little about the drafter.
void Speculator::watch(const ProposalTrie& trie, Token actual) {
  const DraftRequest& request = trie.request();
  const Evidence& evidence = trie.find({})->evidence;
  if (!watch_ || !evidence.has_neural_answer || request.constraint || request.temperature > 1) return;
  const std::vector<Proposal>& answer = evidence.proposals.back();
  using enum AcceptanceWatch::Outcome;
  const auto found = std::ranges::find(answer, actual, &Proposal::token);
  const bool is_first = found == std::ranges::max_element(answer, {}, &Proposal::prior);
  watch_->observe(request.sequence, found == answer.end() ? absent : is_first ? first : other);
}

void Speculator::learn(const TrieEntry& entry, Token actual) {
  if (entry.evidence.has_neural_answer) {
    float& gain = gains_[gain_class(entry.lookup_probability)];
    // Retries are too rare to outweigh a long bad record. So a retry that is right where the lookup drafters were
    // unsure halves that record.
    const std::vector<Proposal>& answer = entry.evidence.proposals.back();
    if (is_retrying_ && entry.lookup_probability < 0.5f && !answer.empty() && answer[0].token == actual) {
      calibration_.discount_history(drafters_.size() - 1);
      gain = (gain + kInitialGains[gain_class(entry.lookup_probability)]) / 2;
    }
    const float best = entry.children.empty() ? 0 : entry.children[0].probability;
    if (block_proposer_ == nullptr) gain += kGainStep * (best - entry.lookup_probability - gain);
    // The lookup drafters' probabilities decide what is worth asking. So they must stay calibrated on their own, even
    // while the neural drafter answers for every node.
    Evidence lookup_only = entry.evidence;
    lookup_only.proposals.back().clear();
    lookup_only.has_neural_answer = false;
    calibration_.learn(lookup_only, actual, /*updates_tallies=*/false);
  }
  calibration_.learn(entry.evidence, actual);
  entry.filter.learn(forced_rates_, entry.children, actual);
}

}  // namespace hunch

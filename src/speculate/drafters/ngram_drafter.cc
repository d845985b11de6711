#include "speculate/drafters/ngram_drafter.h"

#include <algorithm>

#include "speculate/drafters/per_tenant.h"
#include "speculate/drafters/registry.h"

namespace hunch {

std::vector<std::vector<Proposal>> NgramDrafter::propose(std::span<const Query> queries) {
  std::vector<std::vector<Proposal>> answers(queries.size());
  std::vector<Token> ngram(table_.n());
  for (size_t i = 0; i < queries.size(); ++i) {
    const Query& query = queries[i];
    if (query.size() < ngram.size()) continue;
    for (size_t k = 0; k < ngram.size(); ++k) ngram[k] = query[query.size() - ngram.size() + k];
    const auto [token, score] = table_.get(table_.key(ngram));
    if (token == NgramTable::kEmpty || score < NgramTable::kScoreThreshold) continue;
    // Even odds for a new entry, and better with each net hit.
    const auto odds = static_cast<float>(score + 1);
    answers[i].push_back({token, score, odds / (odds + NgramTable::kScoreInsert + 1)});
  }
  return answers;
}

void NgramDrafter::begin(SequenceId /*sequence*/, const RequestInfo& info) {
  const std::span<const Token> context = info.prompt;
  const size_t n = table_.n();
  const size_t first = std::max(info.known, n);
  if (first >= context.size()) return;
  // Before adding, so that a new prompt is never what gets lost.
  const int added = info.stand_ins.text_length(context.size()) - info.stand_ins.text_length(first);
  if (table_.used() + added > table_.size() / 4) table_.prune_low_score();

  uint64_t hash = NgramTable::hash(context.subspan(first - n, n));
  for (size_t next = first; next < context.size(); ++next) {
    if (!info.stand_ins.contains(static_cast<int>(next))) table_.add(table_.key(hash), context[next]);
    hash = table_.roll(hash, context[next - n], context[next]);
  }
}

// Each generated token has one effect on its context's slot. Were a miss followed by adding the true token, the penalty
// would vanish.
void NgramDrafter::commit(SequenceId /*sequence*/, std::span<const Token> context,
                          std::span<const TokenOutcome> outcomes) {
  const size_t n = table_.n();
  size_t position = context.size() - outcomes.size();
  for (const TokenOutcome& outcome : outcomes) {
    if (position++ < n) continue;
    const NgramTable::Key key = table_.key(context.subspan(position - 1 - n, n));
    const Token held = table_.get(key).token;
    if (held == outcome.token) {
      table_.inc_score_by_index(key, held);
    } else if (!outcome.proposed.empty() && outcome.proposed[0].token == held) {
      table_.dec_score_by_index(key, held);
    } else {
      table_.add(key, outcome.token);
    }
  }
}

std::vector<Statistic> NgramDrafter::statistics() const {
  return {{"n", static_cast<size_t>(table_.n())},
          {"slots", table_.size()},
          {"bytes", table_.size_bytes()},
          {"used", table_.used()},
          {"collisions", table_.collisions()},
          {"clashes", table_.clashes()},
          {"changed continuations", table_.changed_continuations()},
          {"below threshold", table_.below_threshold()},
          {"at min", table_.at_min()},
          {"at insert", table_.at_insert()},
          {"at max", table_.at_max()}};
}

std::unique_ptr<Drafter> make_ngram_drafter() { return std::make_unique<PerTenant<NgramDrafter>>(); }

}  // namespace hunch

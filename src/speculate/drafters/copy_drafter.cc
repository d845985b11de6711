#include "speculate/drafters/copy_drafter.h"

#include <algorithm>
#include <array>

#include "speculate/drafters/registry.h"

namespace hunch {
namespace {

constexpr size_t kMaxBranches = 3;
constexpr int kCopyingLength = 4;  // a match this long sets the cursor
constexpr int kMaxEdit = 4;        // tokens that an edit may remove or insert, for the copy to count as resuming
constexpr int kResumeBonus = 4;    // a resumed copy ranks like a match that is this many tokens longer

// Match lengths fall into classes that start at these, each with a first guess at how often it is right.
constexpr std::array<int, 9> kClassStarts = {0, 1, 2, 3, 4, 6, 9, 16, SuffixIndex::kMaxMatch};
constexpr std::array<float, 9> kClassPriors = {0.05f, 0.15f, 0.3f, 0.45f, 0.6f, 0.7f, 0.8f, 0.88f, 0.94f};

Proposal weigh(Token token, int length, bool resumes, bool is_best, bool is_contested) {
  const auto length_class =
      std::upper_bound(kClassStarts.begin(), kClassStarts.end(), length) - kClassStarts.begin() - 1;
  float prior = kClassPriors[length_class];
  if (resumes) prior += (1 - prior) * (length == 0 ? 0.2f : 0.4f);
  prior *= !is_best ? 0.25f : is_contested ? 0.7f : 1;
  return {token, static_cast<int>(length_class) * 8 + (resumes ? 4 : 0) + (is_best ? 2 : 0) + (is_contested ? 1 : 0),
          prior};
}

}  // namespace

// Best first, and the most recent among equals.
std::vector<CopyDrafter::Continuation> CopyDrafter::continuations(const Sequence& sequence, const Query& query) {
  std::vector<Continuation> found;
  for (const auto& [next, length] : sequence.index.find(query)) found.push_back({next, length, false, length});

  if (sequence.cursor) {
    const Cursor& cursor = *sequence.cursor;
    const int written = static_cast<int>(query.size()) - cursor.length;
    // Each alignment supposes that the edit replaced `removed` tokens by `inserted`, and that the rest is copied.
    const int aligned = cursor.source + written;
    const int end = std::min(aligned + kMaxEdit, static_cast<int>(sequence.index.text().size()));
    for (int next = std::max(aligned - kMaxEdit, cursor.source); next < end; ++next) {
      const int length = sequence.index.match_length(query, next);
      const int inserted = std::max(written - length, 0);
      const int removed = next - length - cursor.source;
      if (inserted > kMaxEdit || (length == 0 && (removed < 1 || removed > 2))) continue;
      found.push_back({next, length, true, length == 0 ? 3 - removed : length + kResumeBonus});
    }
  }
  std::stable_sort(found.begin(), found.end(),
                   [](const Continuation& a, const Continuation& b) { return a.strength > b.strength; });
  return found;
}

std::vector<std::vector<Proposal>> CopyDrafter::propose(std::span<const Query> queries) {
  std::vector<std::vector<Proposal>> answers;
  for (const Query& query : queries) {
    const Sequence& sequence = sequences_[query.sequence];
    const std::span<const Token> text = sequence.index.text();
    std::vector<Continuation> distinct;
    for (const Continuation& candidate : continuations(sequence, query)) {
      const auto agrees = [&](const Continuation& other) { return text[other.next] == text[candidate.next]; };
      if (distinct.size() < kMaxBranches && std::none_of(distinct.begin(), distinct.end(), agrees))
        distinct.push_back(candidate);
    }
    // A rival whose match is at least half as strong makes the best one doubtful.
    const auto rivals_best = [&](size_t rank) {
      return rank < distinct.size() && 2 * distinct[rank].strength >= distinct[0].strength;
    };
    std::vector<Proposal>& proposals = answers.emplace_back();
    for (size_t rank = 0; rank < distinct.size(); ++rank) {
      const Continuation& each = distinct[rank];
      proposals.push_back(
          weigh(text[each.next], each.length, each.resumes, rank == 0, rivals_best(std::max<size_t>(rank, 1))));
    }
  }
  return answers;
}

void CopyDrafter::begin(SequenceId sequence, const RequestInfo& info) {
  Sequence& state = sequences_[sequence];
  const bool is_prediction = source_ == Source::prediction;
  state.index.append(is_prediction ? info.restyled_prediction : info.restyled);  // first, since later text prevails
  if (is_prediction) state.cursor = {static_cast<int>(state.index.text().size()), static_cast<int>(info.prompt.size())};
  is_prediction ? state.index.append(info.prediction) : state.index.append(info.stand_ins.text_of(info.prompt));
}

void CopyDrafter::commit(SequenceId sequence, std::span<const Token> context, std::span<const TokenOutcome> outcomes) {
  Sequence& state = sequences_[sequence];
  for (size_t length = context.size() - outcomes.size() + 1; length <= context.size(); ++length) {
    if (source_ == Source::context) state.index.append(context.subspan(length - 1, 1));
    const std::vector<Continuation> found = continuations(state, {sequence, context.first(length), {}});
    if (!found.empty() && found[0].strength >= kCopyingLength) state.cursor = {found[0].next, static_cast<int>(length)};
  }
}

size_t CopyDrafter::bytes(Selection selection) const {
  size_t total = 0;
  for (const auto& [id, sequence] : sequences_) {
    if (selects(selection, id)) total += sequence.index.bytes();
  }
  return total;
}

std::unique_ptr<Drafter> make_suffix_drafter() { return std::make_unique<CopyDrafter>(CopyDrafter::Source::context); }

std::unique_ptr<Drafter> make_prediction_drafter() {
  return std::make_unique<CopyDrafter>(CopyDrafter::Source::prediction);
}

}  // namespace hunch

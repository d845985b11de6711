#include "speculate/drafters/respelling.h"

#include <algorithm>
#include <array>
#include <string>

namespace hunch {
namespace {

// Cutting a text takes microseconds, which a less likely one does not earn.
constexpr double kLeastWeight = 0.004;
constexpr size_t kLongestToken = 64;

// What a guess rests on. Where the draft model has not looked past its bytes, the target's token may be longer.
enum Ending { kClosed, kOpenWord, kOpenNumber, kOpenOther, kEndings };
// How often it is not, before any calibration.
constexpr std::array<float, kEndings> kStaysAlone = {1, 0.97f, 0.7f, 0.85f};
static_assert(kEndings * 2 * kProbabilityClasses <= Proposal::kEvidenceKinds);

bool is_blank(char byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }

Ending open_ending(std::string_view text) {
  const auto byte = static_cast<unsigned char>(text.back());
  if (byte >= '0' && byte <= '9') return kOpenNumber;
  return byte >= 0x80 || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') ? kOpenWord : kOpenOther;
}

bool can_follow(const Respelling& place, std::string_view text) {
  const std::string_view before = place.target.piece(place.last);
  if (before.empty() || text.empty() || is_word_boundary(before, text)) return true;
  // The target may have chosen a rare cut of what came before, so only a longer token rules the text out.
  const Token joined = place.target.leading_token(std::string(before).append(text));
  return joined < 0 || place.target.piece(joined).size() <= before.size();
}

class Speller {
 public:
  explicit Speller(const Respelling& place) : place_(place) {}

  // Adds the continuations that start with `text`, which ends with the node's token.
  void spell(const TextTree::Node& node, const std::string& text, double weight) {
    if (!node.is_scored || text.size() >= kLongestToken) return add(text, weight, /*is_open=*/true);
    double unspelled = weight;
    for (const auto& child : node.children) {
      const std::string_view piece = place_.own.piece(child->token);
      const double share = weight * child->probability;
      if (piece.empty() || share < kLeastWeight || is_word_boundary(text, piece)) continue;
      unspelled -= share;
      if (text.empty() && !can_follow(place_, piece)) {
        impossible_ += share;
      } else {
        spell(*child, text + std::string(piece), share);
      }
    }
    add(text, unspelled, /*is_open=*/false);
  }

  std::vector<Proposal> proposals() {
    constexpr double kMostImpossible = 0.5;  // beyond that, the draft model has lost the thread
    std::ranges::stable_sort(guesses_, std::greater(), [](const Guess& guess) { return guess.chance; });
    std::vector<Proposal> proposals;
    for (const Guess& guess : std::span(guesses_).first(std::min<size_t>(guesses_.size(), Logits::kShortlist))) {
      const auto chance =
          static_cast<float>(std::min(guess.chance / (1 - std::min(impossible_, kMostImpossible)), 1.0));
      const Ending ending = 2 * guess.open > guess.chance ? open_ending(place_.target.piece(guess.token)) : kClosed;
      const int kind = 2 * ending + (proposals.empty() ? 0 : 1);
      proposals.push_back(
          {guess.token, kind * kProbabilityClasses + probability_class(chance), kDraftModelTrust * chance});
    }
    return proposals;
  }

 private:
  struct Guess {
    Token token;
    double chance;
    double open;  // the part of that from texts that end with the token
  };

  void add(const std::string& text, double weight, bool is_open) {
    if (text.empty() || weight < kLeastWeight) return;
    const Token token = place_.target.leading_token(text);
    if (token < 0) return;
    auto guess = std::ranges::find(guesses_, token, &Guess::token);
    if (guess == guesses_.end()) guess = guesses_.insert(guess, {token, 0, 0});
    is_open = is_open && place_.target.piece(token).size() == text.size();
    if (is_open) weight *= kStaysAlone[open_ending(text)];
    guess->chance += weight;
    guess->open += is_open ? weight : 0;
  }

  const Respelling& place_;
  std::vector<Guess> guesses_;
  double impossible_ = 0;
};

}  // namespace

bool is_word_boundary(std::string_view before, std::string_view after) {
  return !before.empty() && !is_blank(before.back()) && after.starts_with(' ');
}

std::vector<TextTree::Branch> Respelling::possible(std::vector<TextTree::Branch> branches) const {
  std::erase_if(branches, [&](const TextTree::Branch& branch) { return !can_follow(*this, branch.rest); });
  double total = 0;
  for (const TextTree::Branch& branch : branches) total += branch.weight;
  if (total <= 0) return {};
  for (TextTree::Branch& branch : branches) branch.weight /= total;
  return branches;
}

std::vector<Proposal> Respelling::proposals(std::span<const TextTree::Branch> branches) const {
  Speller speller(*this);
  for (const auto& [node, rest, weight] : branches) speller.spell(*node, std::string(rest), weight);
  return speller.proposals();
}

}  // namespace hunch

#include "speculate/drafters/respelling.h"

#include <algorithm>
#include <array>
#include <string>

namespace hunch {
namespace {

// Less likely texts are skipped, since they do not repay the microseconds that tokenizing them takes.
constexpr double kLeastWeight = 0.004;
constexpr size_t kLongestToken = 64;

// How a drafted text ends, which is its class of evidence. It is open if the draft model has not looked past its bytes,
// so that the target's token may be longer.
enum Ending { kClosed, kOpenWord, kOpenNumber, kOpenOther, kEndings };
// By ending: how often the target's token is no longer than the text, before any calibration.
constexpr std::array<float, kEndings> kStaysAlone = {1, 0.97f, 0.7f, 0.85f};
static_assert(kEndings * 2 * kProbabilityClasses <= Proposal::kEvidenceKinds);

bool is_blank(char byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }

Ending open_ending(std::string_view text) {
  const auto byte = static_cast<unsigned char>(text.back());
  if (byte >= '0' && byte <= '9') return kOpenNumber;
  return byte >= 0x80 || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') ? kOpenWord : kOpenOther;
}

bool can_follow(const Respelling& respelling, std::string_view text) {
  const std::string_view before = respelling.target.piece(respelling.last);
  if (before.empty() || text.empty() || is_word_boundary(before, text)) return true;
  // The target may have chosen a rare tokenization of what came before, so only a longer token rules the text out.
  const Token joined = respelling.target.leading_token(std::string(before).append(text));
  return joined < 0 || respelling.target.piece(joined).size() <= before.size();
}

class Speller {
 public:
  explicit Speller(const Respelling& respelling) : respelling_(respelling) {}

  // Adds the continuations that start with `text`, which ends with the node's token.
  void spell(const TextTree::Node& node, const std::string& text, double weight) {
    if (!node.is_scored || text.size() >= kLongestToken) return add(text, weight, /*is_open=*/true);
    double unspelled = weight;
    for (const auto& child : node.children) {
      const std::string_view piece = respelling_.own.piece(child->token);
      const double share = weight * child->probability;
      if (piece.empty() || share < kLeastWeight || is_word_boundary(text, piece)) continue;
      unspelled -= share;
      if (text.empty() && !can_follow(respelling_, piece)) {
        impossible_ += share;
      } else {
        spell(*child, text + std::string(piece), share);
      }
    }
    add(text, unspelled, /*is_open=*/false);
  }

  std::vector<Proposal> proposals() {
    constexpr double kMostImpossible = 0.5;  // beyond that, the draft model has misread the text
    std::ranges::stable_sort(guesses_, std::greater(), [](const Guess& guess) { return guess.probability; });
    std::vector<Proposal> proposals;
    for (const Guess& guess : std::span(guesses_).first(std::min<size_t>(guesses_.size(), Logits::kShortlist))) {
      const auto probability =
          static_cast<float>(std::min(guess.probability / (1 - std::min(impossible_, kMostImpossible)), 1.0));
      const Ending ending =
          2 * guess.open > guess.probability ? open_ending(respelling_.target.piece(guess.token)) : kClosed;
      const int kind = 2 * ending + (proposals.empty() ? 0 : 1);
      proposals.push_back(
          {guess.token, kind * kProbabilityClasses + probability_class(probability), kDraftModelTrust * probability});
    }
    return proposals;
  }

 private:
  struct Guess {
    Token token;
    double probability;
    double open;  // the part of that from texts that end with the token
  };

  void add(const std::string& text, double weight, bool is_open) {
    if (text.empty() || weight < kLeastWeight) return;
    const Token token = respelling_.target.leading_token(text);
    if (token < 0) return;
    auto guess = std::ranges::find(guesses_, token, &Guess::token);
    if (guess == guesses_.end()) guess = guesses_.insert(guess, {token, 0, 0});
    is_open = is_open && respelling_.target.piece(token).size() == text.size();
    if (is_open) weight *= kStaysAlone[open_ending(text)];
    guess->probability += weight;
    guess->open += is_open ? weight : 0;
  }

  const Respelling& respelling_;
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

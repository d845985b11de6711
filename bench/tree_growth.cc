// Times the host's part of a round of drafting, for devices on which more and more rows are cheap. The target and a
// draft model are simulated, and the free drafters are the real ones.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "base/stopwatch.h"
#include "speculate/drafters/copy_drafter.h"
#include "speculate/drafters/distribution.h"
#include "speculate/drafters/ngram_drafter.h"
#include "speculate/drafters/recycle_drafter.h"
#include "speculate/speculator.h"

namespace hunch {
namespace {

constexpr double kStepMs = 8;  // an 8B model at 4 bits, on a large consumer card
constexpr double kDraftShare = 0.1;
constexpr int kRounds = 600;

// The likely tokens after a path, with probabilities that fall as a power of their rank.
struct Guesses {
  explicit Guesses(const Query& query) {
    const uint64_t state = mix_bits(query[query.size() - 1] + 1 + 1000 * query[query.size() - 2]);
    const float steepness = 1 + static_cast<float>(state % 8) / 2;
    for (int rank = 0; rank < Logits::kShortlist; ++rank) {
      tokens.push_back(static_cast<Token>((state / 8 + 7 * uint64_t{1} * rank) % 300));
      values.push_back(-steepness * std::log(static_cast<float>(rank + 1)));
    }
  }

  Token draw(uint64_t seed) const {
    double left = static_cast<double>(mix_bits(seed) >> 11) * 0x1p-53;
    for (const auto& [token, probability] : most_likely({values, tokens}, Logits::kShortlist)) {
      if ((left -= probability) < 0) return token;
    }
    return 301;
  }

  std::vector<Token> tokens;
  std::vector<float> values;
};

class SimulatedDrafter final : public DrafterWithWeights {
 public:
  explicit SimulatedDrafter(double& clock) : clock_(clock) {}

  std::string_view name() const override { return "model"; }
  double relative_cost() const override { return kDraftShare; }
  int backlog(SequenceId /*sequence*/, std::span<const Token> /*context*/) const override { return 0; }
  int prefill(SequenceId /*sequence*/, std::span<const Token> /*context*/, int /*tokens*/) override { return 0; }
  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override {
    clock_ += kDraftShare * kStepMs;
    std::vector<std::vector<Proposal>> answers;
    for (const Query& query : queries) {
      const Guesses guesses(query);
      answers.push_back(proposals_from({guesses.values, guesses.tokens}));
    }
    return answers;
  }

 private:
  double& clock_;
};

void measure(int cheap_rows) {
  double device_ms = 0;
  const Stopwatch host;
  std::vector<std::unique_ptr<Drafter>> free;
  free.push_back(std::make_unique<CopyDrafter>(CopyDrafter::Source::context));
  free.push_back(std::make_unique<NgramDrafter>());
  free.push_back(std::make_unique<RecycleDrafter>());
  Speculator speculator(std::move(free), std::make_unique<SimulatedDrafter>(device_ms), {},
                        [&] { return device_ms + host.milliseconds(); });
  const auto pass_ms = [&](int rows) { return kStepMs * std::max(1.0, static_cast<double>(rows) / cheap_rows); };
  std::vector<Token> context = {1, 2, 3};
  speculator.begin(0, {context});
  speculator.observe_prefill(512, pass_ms(512));

  int nodes = 0;
  for (int round = 0; round < kRounds; ++round) {
    const double start = speculator.now();
    const DraftTree tree = speculator.draft(std::array{DraftRequest{0, context, 1000}}, 0)[0].tree;
    device_ms += pass_ms(tree.size());
    speculator.observe_pass(tree.size(), 1, pass_ms(tree.size()));
    nodes += tree.size();
    std::vector<Token> gained;
    follow(tree, [&](int node) {
      return gained.emplace_back(Guesses({0, context, tree.path_to(node)}).draw(context.size() + gained.size()));
    });
    for (int node = tree.size() - 1; node >= 0; --node) {
      const std::vector<Token> path = tree.path_to(node);
      const Guesses guesses({0, context, path});
      speculator.observe({0, context, path}, {guesses.values, guesses.tokens});
    }
    context.insert(context.end(), gained.begin(), gained.end());
    speculator.commit(0, context, static_cast<int>(gained.size()));
    speculator.account(0, speculator.now() - start, kStepMs * static_cast<double>(gained.size()));
  }
  const double tokens = static_cast<double>(context.size());
  fmt::print("| {} | {} | {:.2f} | {:.2f} | {:.1f}% | {:.2f}x |\n", cheap_rows, nodes / kRounds, tokens / kRounds,
             host.milliseconds() / kRounds, 100 * host.milliseconds() / speculator.now(),
             tokens * kStepMs / speculator.now());
}

}  // namespace
}  // namespace hunch

int main() {
  fmt::print(
      "| Cheap rows | Nodes | Tokens a pass | Host ms a round | Its share | Over plain |\n|---|---|---|---|---|---|\n");
  for (const int cheap_rows : {8, 32, 64, 128, 256}) hunch::measure(cheap_rows);
}

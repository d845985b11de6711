#include "speculate/calibration.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <numbers>

namespace hunch {
namespace {

constexpr float kPriorHits = 1.5f;         // the weight of a drafter's own estimate, in hits and in misses
constexpr float kMemory = 1 - 1.0f / 128;  // a tally's decay: fast enough to follow a change from prose to copying
constexpr float kMinRest = 0.02f;          // no drafter is trusted to have listed every possibility

// A token's features. Each drafter then has two: its log-odds for the token, and whether it offered it.
enum Feature { kBestOdds, kNoise, kAgreements, kSharedFeatures };

// Steps are scaled by the recent gradients (as in RMSProp), so rare features learn as fast as common ones.
constexpr float kStep = 0.12f;
constexpr float kGradientMemory = 0.999f;

}  // namespace

Calibration::Calibration(size_t drafters, bool uses_raw_priors)
    : drafters_(drafters), uses_raw_priors_(uses_raw_priors), tallies_(2 * drafters * Proposal::kEvidenceKinds) {
  models_.fill(initial_model());
}

// The initial weights leave a lone drafter's odds unchanged. Drafters that agree often draw on the same text, so
// agreement adds little.
std::vector<Calibration::Weight> Calibration::initial_model() const {
  std::vector<Weight> model(kSharedFeatures + 2 * drafters_);
  model[kBestOdds].value = 0.75f;
  model[kNoise].value = 0.8f;
  model[kAgreements].value = 0.4f;
  for (size_t drafter = 0; drafter < drafters_; ++drafter) model[kSharedFeatures + 2 * drafter].value = 0.25f;
  return model;
}

void Calibration::discount_history(size_t drafter) {
  constexpr float kKept = 0.1f;  // of a tally, whose effect goes with its logarithm
  const std::vector<Weight> first = initial_model();
  for (const float temperature : {0.0f, 1.0f}) {
    const Evidence regime{.has_neural_answer = true, .temperature = temperature};
    for (Tally& tally : std::span(&tallies_[tally_index(regime, drafter, {})], Proposal::kEvidenceKinds)) {
      tally = {tally.trials * kKept, tally.hits * kKept, tally.expected * kKept};
    }
    std::vector<Weight>& model = models_[model_index(regime)];
    for (size_t f = 0; f < model.size(); ++f) model[f] = {(model[f].value + first[f].value) / 2, model[f].squares / 2};
  }
}

size_t Calibration::tally_index(const Evidence& evidence, size_t drafter, const Proposal& proposal) const {
  assert(proposal.evidence >= 0 && proposal.evidence < Proposal::kEvidenceKinds);
  return ((evidence.temperature > 0 ? drafters_ : 0) + drafter) * Proposal::kEvidenceKinds + proposal.evidence;
}

float Calibration::corrected(const Evidence& evidence, size_t drafter, const Proposal& proposal) const {
  const auto& [trials, hits, expected] = tallies_[tally_index(evidence, drafter, proposal)];
  const float right = proposal.prior * (hits + kPriorHits) / (expected + kPriorHits);
  const float wrong = (1 - proposal.prior) * (trials - hits + kPriorHits) / (trials - expected + kPriorHits);
  const float probability = right / (right + wrong);
  return probability > 1e-5f ? std::min(probability, 1.0f) : 1e-5f;
}

Calibration::Scored Calibration::score_candidates(const Evidence& evidence) const {
  const std::vector<Weight>& model = models_[model_index(evidence)];
  Scored scored;
  std::vector<float> own;
  for (size_t drafter = 0; drafter < drafters_; ++drafter) {
    const std::vector<Proposal>& proposals = evidence.proposals[drafter];
    own.clear();
    float rest = 1;
    for (const Proposal& proposal : proposals) rest -= own.emplace_back(corrected(evidence, drafter, proposal));

    for (size_t i = 0; i < proposals.size(); ++i) {
      const Token token = proposals[i].token;
      const float odds = std::log(own[i] / std::max(rest, kMinRest));
      const size_t index = std::find_if(scored.candidates.begin(), scored.candidates.end(),
                                        [&](const Candidate& c) { return c.token == token; }) -
                           scored.candidates.begin();
      const bool is_new = index == scored.candidates.size();
      if (is_new) {
        scored.candidates.push_back({token, 0, 0});
        scored.features.resize(scored.features.size() + model.size());
      }
      float* features = &scored.features[index * model.size()];
      if (is_new && evidence.temperature > 0) {
        features[kNoise] = std::min(evidence.temperature, 1.0f) *
                           static_cast<float>(evidence.noise.gumbel(token) - std::numbers::egamma);
      }
      features[kBestOdds] = is_new ? odds : std::max(features[kBestOdds], odds);
      features[kAgreements] += is_new ? 0 : 1;
      features[kSharedFeatures + 2 * drafter] = odds;
      features[kSharedFeatures + 2 * drafter + 1] = 1;
      if (own[i] > scored.candidates[index].probability)
        scored.candidates[index] = {token, own[i], static_cast<int>(drafter)};
    }
  }

  float total = 1;  // the outcome that nobody proposed has a score of 0
  for (size_t index = 0; index < scored.candidates.size(); ++index) {
    float score = 0;
    for (size_t f = 0; f < model.size(); ++f) score += model[f].value * scored.features[index * model.size() + f];
    total += scored.candidates[index].probability = std::exp(std::clamp(score, -30.0f, 30.0f));
  }
  for (Candidate& candidate : scored.candidates) candidate.probability /= total;
  return scored;
}

std::vector<Candidate> Calibration::merge(const Evidence& evidence) const {
  std::vector<Candidate> candidates;
  if (uses_raw_priors_) {
    for (const Proposal& proposal : evidence.proposals.back())
      candidates.push_back({proposal.token, proposal.prior, static_cast<int>(drafters_) - 1});
  } else {
    candidates = score_candidates(evidence).candidates;
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.probability > b.probability; });
  return candidates;
}

void Calibration::learn(const Evidence& evidence, Token actual, bool updates_tallies) {
  const Scored scored = score_candidates(evidence);
  std::vector<Weight>& model = models_[model_index(evidence)];
  for (size_t f = 0; f < model.size(); ++f) {
    float gradient = 0;
    for (size_t index = 0; index < scored.candidates.size(); ++index) {
      const Candidate& candidate = scored.candidates[index];
      gradient += ((candidate.token == actual ? 1.0f : 0.0f) - candidate.probability) *
                  scored.features[index * model.size() + f];
    }
    model[f].squares = model[f].squares * kGradientMemory + gradient * gradient;
    model[f].value += kStep * gradient / std::sqrt(std::abs(model[f].squares) + 1);
  }

  for (size_t drafter = 0; updates_tallies && drafter < drafters_; ++drafter) {
    for (const Proposal& proposal : evidence.proposals[drafter]) {
      Tally& tally = tallies_[tally_index(evidence, drafter, proposal)];
      tally = {tally.trials * kMemory + 1, tally.hits * kMemory + (proposal.token == actual ? 1.0f : 0.0f),
               tally.expected * kMemory + proposal.prior};
    }
  }
}

}  // namespace hunch

#include "speculate/calibration.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace hunch {
namespace {

constexpr float kPriorHits = 1.5f;         // the weight of a drafter's own estimate, in hits and in misses
constexpr float kMemory = 1 - 1.0f / 128;  // of a tally: short enough to follow a change from prose to copying
constexpr float kMinRest = 0.02f;          // no drafter is trusted to have listed every possibility

// A token's features. Each drafter then has two: its log-odds for the token, and whether it offered it.
enum Feature { kBestOdds, kNoise, kAgreements, kSharedFeatures };

// Steps are scaled by the recent gradients (as in RMSProp), so rare features learn as fast as common ones.
constexpr float kStep = 0.12f;
constexpr float kGradientMemory = 0.999f;

}  // namespace

Calibration::Calibration(size_t drafters, bool is_verbatim)
    : drafters_(drafters), is_verbatim_(is_verbatim), tallies_(2 * drafters * Proposal::kEvidenceKinds) {
  models_.fill(first_model());
}

// A lone drafter's odds pass unchanged. Drafters that agree often rest on the same text, so they add little.
std::vector<Calibration::Weight> Calibration::first_model() const {
  std::vector<Weight> model(kSharedFeatures + 2 * drafters_);
  model[kBestOdds].value = 0.75f;
  model[kNoise].value = 0.8f;
  model[kAgreements].value = 0.4f;
  for (size_t drafter = 0; drafter < drafters_; ++drafter) model[kSharedFeatures + 2 * drafter].value = 0.25f;
  return model;
}

void Calibration::forgive(size_t drafter) {
  constexpr float kKept = 0.1f;  // of a tally, whose effect goes with its logarithm
  const std::vector<Weight> first = first_model();
  for (const float temperature : {0.0f, 1.0f}) {
    const Evidence regime{.is_consulted = true, .temperature = temperature};
    for (Tally& tally : std::span(&tallies_[tally_index(regime, drafter, {})], Proposal::kEvidenceKinds)) {
      tally = {tally.trials * kKept, tally.hits * kKept, tally.expected * kKept};
    }
    std::vector<Weight>& model = models_[model_index(regime)];
    for (size_t f = 0; f < model.size(); ++f) model[f] = {(model[f].value + first[f].value) / 2, model[f].squares / 2};
  }
}

size_t Calibration::tally_index(const Evidence& evidence, size_t drafter, const Proposal& proposal) const {
  return ((evidence.temperature > 0 ? drafters_ : 0) + drafter) * Proposal::kEvidenceKinds + proposal.evidence;
}

float Calibration::corrected(const Evidence& evidence, size_t drafter, const Proposal& proposal) const {
  const auto& [trials, hits, expected] = tallies_[tally_index(evidence, drafter, proposal)];
  const float right = proposal.prior * (hits + kPriorHits) / (expected + kPriorHits);
  const float wrong = (1 - proposal.prior) * (trials - hits + kPriorHits) / (trials - expected + kPriorHits);
  const float chance = right / (right + wrong);
  return chance > 1e-5f ? std::min(chance, 1.0f) : 1e-5f;
}

Calibration::Field Calibration::weigh(const Evidence& evidence) const {
  const std::vector<Weight>& model = models_[model_index(evidence)];
  Field field;
  std::vector<float> own;
  for (size_t drafter = 0; drafter < drafters_; ++drafter) {
    const std::vector<Proposal>& proposals = evidence.offers[drafter];
    own.clear();
    float rest = 1;
    for (const Proposal& proposal : proposals) rest -= own.emplace_back(corrected(evidence, drafter, proposal));

    for (size_t i = 0; i < proposals.size(); ++i) {
      const Token token = proposals[i].token;
      const float odds = std::log(own[i] / std::max(rest, kMinRest));
      const size_t index =
          std::find_if(field.chances.begin(), field.chances.end(), [&](const Chance& c) { return c.token == token; }) -
          field.chances.begin();
      const bool is_new = index == field.chances.size();
      if (is_new) {
        field.chances.push_back({token, 0, 0});
        field.features.resize(field.features.size() + model.size());
      }
      float* features = &field.features[index * model.size()];
      if (is_new && evidence.temperature > 0) {
        features[kNoise] = std::min(evidence.temperature, 1.0f) *
                           static_cast<float>(evidence.noise.gumbel(token) - std::numbers::egamma);
      }
      features[kBestOdds] = is_new ? odds : std::max(features[kBestOdds], odds);
      features[kAgreements] += is_new ? 0 : 1;
      features[kSharedFeatures + 2 * drafter] = odds;
      features[kSharedFeatures + 2 * drafter + 1] = 1;
      if (own[i] > field.chances[index].value) field.chances[index] = {token, own[i], static_cast<int>(drafter)};
    }
  }

  float total = 1;  // the outcome that nobody proposed has a score of 0
  for (size_t index = 0; index < field.chances.size(); ++index) {
    float score = 0;
    for (size_t f = 0; f < model.size(); ++f) score += model[f].value * field.features[index * model.size() + f];
    total += field.chances[index].value = std::exp(std::clamp(score, -30.0f, 30.0f));
  }
  for (Chance& chance : field.chances) chance.value /= total;
  return field;
}

std::vector<Chance> Calibration::merge(const Evidence& evidence) const {
  std::vector<Chance> chances;
  if (is_verbatim_) {
    for (const Proposal& proposal : evidence.offers.back())
      chances.push_back({proposal.token, proposal.prior, static_cast<int>(drafters_) - 1});
  } else {
    chances = weigh(evidence).chances;
  }
  std::stable_sort(chances.begin(), chances.end(), [](const Chance& a, const Chance& b) { return a.value > b.value; });
  return chances;
}

void Calibration::learn(const Evidence& evidence, Token actual, bool rates) {
  const Field field = weigh(evidence);
  std::vector<Weight>& model = models_[model_index(evidence)];
  for (size_t f = 0; f < model.size(); ++f) {
    float gradient = 0;
    for (size_t index = 0; index < field.chances.size(); ++index) {
      const Chance& chance = field.chances[index];
      gradient += ((chance.token == actual ? 1.0f : 0.0f) - chance.value) * field.features[index * model.size() + f];
    }
    model[f].squares = model[f].squares * kGradientMemory + gradient * gradient;
    model[f].value += kStep * gradient / std::sqrt(std::abs(model[f].squares) + 1);
  }

  for (size_t drafter = 0; rates && drafter < drafters_; ++drafter) {
    for (const Proposal& proposal : evidence.offers[drafter]) {
      Tally& tally = tallies_[tally_index(evidence, drafter, proposal)];
      tally = {tally.trials * kMemory + 1, tally.hits * kMemory + (proposal.token == actual ? 1.0f : 0.0f),
               tally.expected * kMemory + proposal.prior};
    }
  }
}

}  // namespace hunch

#include "sampling/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/expect.h"
#include "sampling/noise.h"

namespace hunch {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

// Keeps the shortest run of the ranked candidates whose weights reach `goal`.
void keep_nucleus(std::vector<Logit>& ranked, double goal) {
  size_t kept = 0;
  double sum = 0;
  do {
    sum += exact::exp(static_cast<double>(ranked[kept].value) - ranked[0].value);
  } while (++kept < ranked.size() && sum < goal);
  ranked.resize(kept);
}

}  // namespace

uint64_t derive_seed(uint64_t job_seed, uint64_t index) {
  return job_seed ^ (mix_bits(index) >> 32);  // a short seed stays short enough for any JSON reader
}

void validate(const Sampling& sampling, int vocabulary) {
  expect_within("the temperature", sampling.temperature, 0, 1000);
  expect_within("top-p", sampling.top_p, 0, 1);
  expect_within("min-p", sampling.min_p, 0, 1);
  expect_within("the repeat penalty", sampling.repeat_penalty, 0.001f, 1000);
  expect_within("the frequency penalty", sampling.frequency_penalty, -1000, 1000);
  expect_within("the presence penalty", sampling.presence_penalty, -1000, 1000);
  if (sampling.top_k < 0) fail(ErrorKind::invalid_argument, "top-k must be 0 (off) or more, not {}", sampling.top_k);
  for (const int window : {sampling.penalty_window, sampling.frequency_window.value_or(0)}) {
    if (window < -1) fail(ErrorKind::invalid_argument, "the penalty window must be -1 (all) or more, not {}", window);
  }
  for (const auto& [token, bias] : sampling.logit_bias) {
    if (token < 0 || token >= vocabulary)
      fail(ErrorKind::invalid_argument, "the logit bias names token {}, of {}", token, vocabulary);
    if (bias != kMinusInfinity) expect_within("a logit bias", bias, -1e9f, 1e9f);
  }
}

Sampler::Sampler(Sampling options, uint64_t seed, size_t prompt_size)
    : options_(std::move(options)),
      seed_(seed),
      repeats_(options_.penalty_window),
      uses_(options_.frequency_window.value_or(-1), options_.frequency_window ? 0 : prompt_size) {}

void Sampler::settle(std::span<const Token> context) {
  if (penalises_repeats()) repeats_.advance(context);
  if (penalises_uses()) uses_.advance(context);
}

std::vector<float> Sampler::adjusted(std::span<const float> logits, std::span<const Token> context) const {
  std::vector<float> result(logits.begin(), logits.end());
  for (const auto& [token, bias] : options_.logit_bias) result[token] += bias;
  if (penalises_repeats()) {
    TokenCounts repeats = repeats_;
    repeats.advance(context);
    for (const auto& [token, count] : repeats.entries()) {
      float& logit = result[token];
      logit = logit > 0 ? logit / options_.repeat_penalty : logit * options_.repeat_penalty;
    }
  }
  if (penalises_uses()) {
    TokenCounts uses = uses_;
    uses.advance(context);
    for (const auto& [token, count] : uses.entries())
      result[token] -= static_cast<float>(count) * options_.frequency_penalty + options_.presence_penalty;
  }
  return result;
}

// Each filter keeps a run of the best tokens, so a floor on the logit may be applied early, to shorten the sort.
std::vector<Logit> Sampler::filter(std::span<const float> logits) const {
  const bool is_greedy = options_.temperature == 0;
  const bool has_top_k = is_greedy || options_.top_k > 0;
  std::vector<Logit> kept = top_k(logits, is_greedy ? 1 : std::max(options_.top_k, 1));
  if (kept.empty() || std::isinf(kept[0].value)) {
    fail(ErrorKind::bad_file, "the model gave no usable logit; its weights may be damaged");
  }
  const float maximum = kept[0].value;
  double floor = options_.min_p > 0 ? maximum + exact::log(options_.min_p) : kMinusInfinity;

  double total = 0;
  if (options_.top_p < 1 && has_top_k) {
    for (const Logit& logit : kept) total += exact::exp(static_cast<double>(logit.value) - maximum);
  } else if (options_.top_p < 1) {
    total = sum_of_exponentials(logits, maximum);
    // All tokens below this together weigh less than the share that top-p cuts.
    floor = std::max(floor, maximum + exact::log((1.0 - options_.top_p) / static_cast<double>(logits.size())));
  }

  if (has_top_k) {
    std::erase_if(kept, [&](const Logit& logit) { return logit.value < floor; });
  } else {
    kept.clear();
    for (Token token = 0; token < logits.size(); ++token) {
      if (logits[token] >= floor) kept.push_back({token, logits[token]});
    }
    if (options_.top_p < 1) std::sort(kept.begin(), kept.end(), ranks_before);
  }
  if (options_.top_p < 1) keep_nucleus(kept, options_.top_p * total);
  return kept;
}

Token Sampler::sample(std::span<const float> logits, std::span<const Token> context) const {
  if (!penalises_repeats() && !penalises_uses() && options_.logit_bias.empty()) return draw(logits, context.size());
  return draw(adjusted(logits, context), context.size());
}

std::optional<Token> Sampler::sample(std::span<const float> logits, std::span<const Token> context,
                                     const Constraint& constraint) const {
  std::vector<float> allowed = adjusted(logits, context);
  // Greedy decoding needs no mask while the model keeps to the constraint by itself.
  if (options_.temperature > 0 || !constraint.after(filter(allowed)[0].token)) {
    constraint.mask(allowed);
    if (top_k(allowed, 1).empty()) return std::nullopt;
  }
  return draw(allowed, context.size());
}

Token Sampler::draw(std::span<const float> logits, size_t position) const {
  const std::vector<Logit> candidates = filter(logits);
  if (candidates.size() == 1) return candidates[0].token;

  const Noise noise(seed_, position);
  Token winner = -1;
  double best = kMinusInfinity;
  for (const auto& [token, value] : candidates) {
    const double scaled = static_cast<double>(value) / options_.temperature;
    // The noise is below ln(1 / (1 - u)). A bound on that from the exponent alone spares most tokens two logarithms.
    if (scaled + 0.6932 * (1 - std::ilogb(1 - noise.uniform(token))) < best) continue;
    const double score = scaled + noise.gumbel(token);
    if (score > best || (score == best && token < winner)) {
      winner = token;
      best = score;
    }
  }
  return winner;
}

}  // namespace hunch

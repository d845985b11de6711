#include "server/sampling_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <limits>

#include "server/common_fields.h"

namespace hunch::server {
namespace {

constexpr float kBan = -std::numeric_limits<float>::infinity();

void read(const Field& field, float& value) {
  if (field) value = static_cast<float>(std::clamp(*field.number(), -1e30, 1e30));
}

std::vector<Token> token_with_id(const Field& place, int64_t id, const Tokenizer& tokenizer) {
  if (id < 0 || id >= tokenizer.size())
    place.refuse(fmt::format("must name a token from 0 to {}", tokenizer.size() - 1));
  return {static_cast<Token>(id)};
}

std::vector<Token> tokens_of_text(std::string_view text, const Tokenizer& tokenizer) {
  expect_prompt_size(text.size());
  return tokenizer.encode(text, {.add_special = false, .parse_special = false});
}

std::vector<Token> tokens_of_key(const Field& place, std::string_view key, const Tokenizer& tokenizer) {
  int64_t id = -1;
  const char* end = key.data() + key.size();
  const bool is_id = std::from_chars(key.data(), end, id).ptr == end;
  return is_id ? token_with_id(place, id, tokenizer) : tokens_of_text(key, tokenizer);
}

void add_bias(const Field& amount, const std::vector<Token>& tokens, Sampling& sampling) {
  float bias = kBan;
  if (amount.json() != false) read(amount.required(), bias);
  for (const Token token : tokens) sampling.logit_bias[token] += bias;
}

// OpenAI's is an object, and llama.cpp's a list of pairs. A text stands for each of its tokens, and false bans.
void read_logit_bias(const Field& biases, const Tokenizer& tokenizer, Sampling& sampling) {
  if (biases.json().is_object()) {
    for (const auto& entry : biases.json().items()) {
      const Field amount = biases[entry.key()];
      add_bias(amount, tokens_of_key(amount, entry.key(), tokenizer), sampling);
    }
    return;
  }
  for (const Field& entry : biases.items()) {
    const std::vector<Field> pair = entry.items();
    if (pair.size() != 2) entry.refuse("must be a pair of a token and a bias");
    const Field& target = pair[0].required();
    add_bias(pair[1],
             target.json().is_string() ? tokens_of_text(target.text(), tokenizer)
                                       : token_with_id(target, *target.integer(), tokenizer),
             sampling);
  }
}

struct SamplerName {
  char letter;
  std::string_view name;
};

// llama.cpp's. Those that hunch lacks do nothing here, since their own fields are refused unless they are neutral.
constexpr SamplerName kSamplers[] = {
    {'e', "penalties"}, {'k', "top_k"},       {'p', "top_p"},       {'p', "nucleus"},    {'m', "min_p"},
    {'t', "temp"},      {'t', "temperature"}, {'i', "infill"},      {'d', "dry"},        {'x', "xtc"},
    {'y', "typ_p"},     {'y', "typical_p"},   {'s', "top_n_sigma"}, {'a', "adaptive_p"}, {'f', "tfs_z"},
};

std::string sampler_letters(const Field& samplers) {
  if (samplers.json().is_string()) return samplers.text();
  std::string letters;
  for (const Field& item : samplers.items()) {
    std::string name = item.text();
    std::replace(name.begin(), name.end(), '-', '_');
    const auto* known = std::ranges::find(kSamplers, name, &SamplerName::name);
    if (known == std::end(kSamplers)) item.refuse("is not a known sampler");
    letters += known->letter;
  }
  return letters;
}

// Turns off the steps that the list leaves out. Those that have an effect must come in the engine's order.
void keep_listed_samplers(const Field& samplers, Sampling& sampling) {
  const std::string letters = sampler_letters(samplers);
  const auto lacks = [&](char letter) { return letters.find(letter) == std::string::npos; };
  if (lacks('e')) sampling.frequency_window = sampling.penalty_window = 0;
  if (lacks('k')) sampling.top_k = 0;
  if (lacks('p')) sampling.top_p = 1;
  if (lacks('m')) sampling.min_p = 0;
  // `infill` drops all but the few likeliest tokens, and the likeliest is the nearest thing to that.
  if (!lacks('i')) {
    sampling.temperature = 0;
  } else if (lacks('t')) {
    sampling.temperature = 1;
  }

  const bool is_greedy = sampling.temperature == 0;
  const bool penalises =
      sampling.repeat_penalty != 1 || sampling.frequency_penalty != 0 || sampling.presence_penalty != 0;
  const std::pair<char, bool> steps[] = {{'e', penalises},
                                         {'k', !is_greedy && sampling.top_k > 0},
                                         {'p', !is_greedy && sampling.top_p < 1},
                                         {'m', !is_greedy && sampling.min_p > 0},
                                         {'t', sampling.temperature != 1}};
  size_t previous = 0;
  for (const auto& [letter, has_effect] : steps) {
    if (!has_effect || lacks(letter)) continue;
    if (letters.find(letter) < previous)
      samplers.refuse("must be in the order penalties, top_k, top_p, min_p, temperature");
    previous = letters.find(letter);
  }
}

}  // namespace

Sampling read_sampling(const Field& body, Sampling sampling, const Tokenizer& tokenizer) {
  read(body["temperature"], sampling.temperature);
  read(body["top_p"], sampling.top_p);
  read(body["min_p"], sampling.min_p);
  // vLLM's, which counts the whole text, as in transformers.
  read(body["repetition_penalty"], sampling.repeat_penalty);
  if (body["repetition_penalty"] && !body["repeat_penalty"]) sampling.penalty_window = -1;
  read(body["repeat_penalty"], sampling.repeat_penalty);
  read(body["frequency_penalty"], sampling.frequency_penalty);
  read(body["presence_penalty"], sampling.presence_penalty);
  sampling.top_k = std::max(body["top_k"].count().value_or(sampling.top_k), 0);
  if (const auto window = body["repeat_last_n"].count()) sampling.frequency_window = sampling.penalty_window = *window;
  if (const Field samplers = body["samplers"]) keep_listed_samplers(samplers, sampling);

  read_logit_bias(body["logit_bias"], tokenizer, sampling);
  if (body["ignore_eos"].boolean().value_or(false)) {
    for (const Token token : tokenizer.stop_set()) sampling.logit_bias[token] = kBan;
  }
  return sampling;
}

}  // namespace hunch::server

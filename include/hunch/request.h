#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hunch/types.h"

namespace hunch {

// Applied in this order: logit bias, penalties, top-k, top-p, min-p, temperature. The defaults are llama.cpp's;
// Model::sampling_defaults() has the model's own.
struct Sampling {
  float temperature = 0.8f;  // 0 picks the most likely token
  int top_k = 40;            // 0 turns it off
  float top_p = 0.95f;
  float min_p = 0.05f;
  float repeat_penalty = 1;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  int penalty_window = 64;  // how many of the latest tokens the penalties count, prompt included; -1 for all
  std::map<Token, float> logit_bias;
};

struct Request {
  std::vector<Token> prompt;
  Sampling sampling;
  std::optional<uint64_t> seed;   // without one, a fresh seed is drawn and reported
  std::optional<int> max_tokens;  // without a limit, the reply may fill the context
  std::vector<std::string> stop;  // the reply ends before the first of these that appears in it
  int top_logprobs = 0;
  bool speculate = true;  // changes only the speed
  // Receives the reply as it grows, in whole UTF-8 characters, on the thread that runs the engine.
  std::function<void(std::string_view text)> on_text;
};

enum class FinishReason { stop, length, cancelled };

struct TokenLogProb {
  Token token;
  float log_prob;  // from the raw logits

  bool operator==(const TokenLogProb&) const = default;
};

struct DrafterShare {
  std::string name;
  int drafted;
  int accepted;
};

// Named as llama.cpp's server names them.
struct Timings {
  int cache_n = 0;   // prompt tokens that were in the cache
  int prompt_n = 0;  // prompt tokens that were computed
  double prompt_ms = 0;
  int predicted_n = 0;
  double predicted_ms = 0;  // from the end of the prompt to the last token, drafting included
  int draft_n = 0;
  int draft_n_accepted = 0;
  int passes = 0;  // that gave tokens; equals predicted_n without speculation
  std::vector<DrafterShare> drafters;
};

struct Reply {
  std::vector<Token> tokens;  // the end token included, and the one that completed a stop string
  std::string text;           // valid UTF-8, without either
  uint64_t seed = 0;
  FinishReason finish_reason = FinishReason::stop;
  std::vector<std::vector<TokenLogProb>> top_logprobs;  // for each token, best first, if asked for
  Timings timings;
};

// The seed for the prompt at `index` in a job of many. The first prompt gets the job's own.
uint64_t derive_seed(uint64_t job_seed, uint64_t index);

}  // namespace hunch

#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hunch/constraint.h"
#include "hunch/error.h"
#include "hunch/types.h"

namespace hunch {

inline constexpr int kMaxRequests = 1024;  // that one engine has unfinished at a time
inline constexpr int kMaxPassages = 8192;  // in one request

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
  int penalty_window = 64;  // how many of the latest tokens the repeat penalty counts, prompt included; -1 for all
  // As `penalty_window`, for the frequency and presence penalties. Without it they count the whole reply and no more.
  std::optional<int> frequency_window;
  // A bias of minus infinity bans a token. A banned end token still ends a reply that its constraint has completed.
  std::map<Token, float> logit_bias;
};

enum class FinishReason { stop, length, cancelled, loop };

struct TokenLogProb {
  Token token;
  float log_prob;  // from the raw logits

  bool operator==(const TokenLogProb&) const = default;
};

// A token that several drafters offered counts for the one that believed in it most.
struct DrafterShare {
  std::string name;
  int drafted;
  int accepted;
};

struct DepthShare {
  int drafted = 0;
  int accepted = 0;
};

struct Statistic {
  std::string name;
  size_t value;
};

// Named as llama.cpp's server names them, where it has them.
struct Timings {
  int cache_n = 0;   // prompt tokens that were in the cache
  int prompt_n = 0;  // prompt tokens that were computed
  double prompt_ms = 0;
  int encoded_n = 0;  // tiles of pictures that went through the encoder, within `prompt_ms`
  int predicted_n = 0;
  double predicted_ms = 0;  // from the end of the prompt to the last token, drafting included
  int passes = 0;           // that gave tokens; equals predicted_n without speculation

  int drafts = 0;  // passes that verified a draft
  int draft_n = 0;
  int draft_n_accepted = 0;
  std::vector<DrafterShare> drafters;
  std::vector<DepthShare> depths;  // of the draft tokens in their trees, from 1
  double estimated_speedup = 1;    // of decoding, over the measured cost of plain passes
  std::string speculation_off;     // why nothing was drafted, if nothing was
  std::string missing_drafter;     // why the engine lacks the draft model that it would have by default, if it does
};

// Its views last for the call.
struct TokenEvent {
  Token token;
  std::string_view text;     // that the token released, in whole characters; may be empty
  std::string_view drafter;  // that drafted it, or empty
  float log_prob;            // if asked for
  std::span<const TokenLogProb> top_logprobs;
  const Timings& timings;  // so far
  // As in Reply, with the first token.
  std::span<const float> prompt_log_probs;
  std::span<const std::vector<TokenLogProb>> prompt_top_logprobs;
};

struct DraftNode {
  Token token;
  int parent;    // an earlier node, or -1 for the root, which is the last token of the pass before
  float chance;  // that the path to here would be accepted
  std::string_view drafter;
  bool is_accepted;
};

// A picture, or a part of one, in the size that the model's encoder takes. ChatFormat makes these.
struct ImageTile {
  int width = 0;
  int height = 0;
  std::vector<uint8_t> rgb;  // three bytes a pixel, from the top left
};

// The encoder's rows for the tile take the place of the prompt's tokens, from `position` on.
struct PromptImage {
  int position;
  std::shared_ptr<const ImageTile> tile;
};

// A text for an embedding model, or a query with a document for a reranker. hunch/embed.h makes these.
struct Passage {
  std::vector<Token> tokens;
  int second_text = 0;  // if not 0, the tokens from here on have the second token type
  int unpooled = 0;     // the first tokens, which a mean leaves out
  int truncated = 0;    // how many tokens the text has lost
};

struct Request {
  std::vector<Token> prompt;
  Sampling sampling;
  std::optional<uint64_t> seed;                  // without one, a fresh seed is drawn and reported
  std::shared_ptr<const Constraint> constraint;  // see hunch/chat.h

  // Where the reply ends.
  std::optional<int> max_tokens;  // without a limit, the reply may fill the context
  std::vector<std::string> stop;  // the reply ends before the first of these that appears in it
  // These end the reply as the model's end tokens do: they are no part of the text, and under a constraint they come
  // only where the reply is complete.
  std::vector<Token> stop_tokens;
  bool stop_loops = false;  // end a reply that has begun to repeat itself

  // What the reply shows.
  std::vector<Token> shown_markers;  // control tokens that the text spells out, for a parser to find
  bool log_probs = false;            // report each token's own
  int top_logprobs = 0;
  bool prompt_log_probs = false;  // report those of the prompt's tokens too, each with `top_logprobs`

  // For a model that does not generate, in place of the prompt. Of the other fields, only `tenant` then counts.
  std::vector<Passage> passages;
  int dimensions = 0;              // if not 0, a vector keeps only so many numbers, and is normalised after that
  std::optional<bool> normalizes;  // to a length of 1; by default, as the model says

  std::vector<PromptImage> images;  // in ascending order, apart from each other, and before the prompt's last token

  // These change only the speed.
  bool speculate = true;     // drafters learn nothing from a request that does not
  std::string prediction;    // text that the reply may resemble, such as a file before an edit
  bool reuse_prefix = true;  // from the prefix cache
  // Requests of different tenants share no cached prefix and no learned text, which timing would reveal. They
  // get equal shares of the slots and of the prompts' rows.
  std::string tenant;

  // Callbacks, which the thread that runs the engine calls.
  // Receives the reply as it grows, in whole UTF-8 characters.
  std::function<void(std::string_view text)> on_text;
  // Receives every token of the reply, the end token too. Text that a cancel releases belongs to none of them.
  std::function<void(const TokenEvent& event)> on_token;
  // Receives each verified draft tree, root first, before the tokens that it gave.
  std::function<void(std::span<const DraftNode> tree)> on_tree;
  // With this, a fault of this request alone, such as a constraint that allows no token, cancels only this request.
  std::function<void(const Error& error)> on_error;
};

struct Reply {
  std::vector<Token> tokens;  // the end token included, and the one that completed a stop string
  std::string text;           // valid UTF-8, without either
  uint64_t seed = 0;
  FinishReason finish_reason = FinishReason::stop;
  std::string stop_string;                              // that ended the reply, if one did
  std::vector<float> log_probs;                         // of each token, if asked for
  std::vector<std::vector<TokenLogProb>> top_logprobs;  // for each token, best first, if asked for
  // The same for the prompt's tokens from the second on, if asked for.
  std::vector<float> prompt_log_probs;
  std::vector<std::vector<TokenLogProb>> prompt_top_logprobs;
  // One for each of the request's passages, unless it was cancelled. A reranker's has one number, a logit.
  std::vector<std::vector<float>> vectors;
  Timings timings;
};

// The seed for the prompt at `index` in a job of many. The first prompt gets the job's own.
uint64_t derive_seed(uint64_t job_seed, uint64_t index);

}  // namespace hunch

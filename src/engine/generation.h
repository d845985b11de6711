#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "engine/endings.h"
#include "engine/reply_text.h"
#include "hunch/request.h"
#include "sampling/sampler.h"
#include "speculate/token_table.h"

namespace hunch {

// The log-probabilities of a prompt's tokens, from its second on.
struct PromptScores {
  std::vector<float> log_probs;
  std::vector<std::vector<TokenLogProb>> alternatives;  // for each of them, if the request asks for any
};

// One request as it turns into a reply: sampling, stopping, streaming and counting. It knows nothing of KV caches, and
// of drafts only their statistics, so speculation cannot change its tokens.
class Generation {
 public:
  static constexpr int kMaxStops = 256;
  static constexpr int kMaxStopBytes = 4096;
  static constexpr int kMaxPredictionBytes = 4 << 20;
  static constexpr int kMaxTopLogProbs = 1024;
  static constexpr size_t kMaxPromptAlternatives = 1 << 22;  // of all its tokens together

  // Throws for an invalid request.
  static void check(const Request& request, int vocabulary, int context);

  // Throws as `check` does. `table` outlives the generation.
  Generation(Request request, const TokenTable& table, int context);

  std::span<const Token> context() const { return context_; }  // the prompt, then the reply so far
  std::span<const Token> prompt() const { return context().first(prompt_size_); }
  int prompt_size() const { return prompt_size_; }
  int tokens_left() const { return limit_ - static_cast<int>(reply_.tokens.size()); }
  bool has_begun() const { return !reply_.tokens.empty(); }
  const Request& request() const { return request_; }  // without prompt, images and stop strings
  const std::shared_ptr<const Constraint>& constraint() const { return request_.constraint; }  // after the reply so far
  uint64_t seed() const { return reply_.seed; }
  bool is_finished() const { return is_finished_; }
  Timings& timings() { return reply_.timings; }
  const Timings& timings() const { return reply_.timings; }

  // The logits of the prompt's first `scored` positions have given the log-probabilities of the tokens after them.
  int scored() const { return static_cast<int>(scores_.log_probs.size()); }
  bool needs_score(int position) const {
    return request_.prompt_log_probs && position >= scored() && position + 1 < prompt_size_;
  }
  bool is_scoring() const { return needs_score(scored()); }
  const PromptScores& scores() const { return scores_; }
  // Takes the logits of the first position that needs a score.
  void score(std::span<const float> logits);
  // Takes those that it lacks among the first `count` of another prompt, which has the same tokens that far.
  void adopt_scores(const PromptScores& known, int count);

  // The prompt's time counts from here.
  void start() { since_started_ = {}; }
  // Samples the next token provisionally, after the reply and any earlier provisional tokens. Returns nothing if no
  // token can follow this one.
  std::optional<Token> sample_ahead(std::span<const float> logits);
  // Adds the first `count` provisional tokens to the reply, and forgets the others. Their logits must still exist.
  // Returns how many it added, which is fewer if the reply ends or fails.
  int keep(int count);
  // Ends this request alone if it has `on_error`, and otherwise throws.
  void end_with(const Error& error);
  bool has_failed() const { return error_.has_value(); }
  // Names the drafter that drafted one of the latest tokens; 0 is the last. The name outlives the generation.
  void credit(int tokens_back, std::string_view drafter) {
    pieces_[pieces_.size() - 1 - tokens_back].drafter = drafter;
  }
  void finish(FinishReason reason);
  void show(std::vector<DraftNode> tree) { tree_ = std::move(tree); }
  // Passes what is new to the request's callbacks.
  void stream();
  Reply take_reply();

 private:
  // The text that a token released, which may include some that earlier tokens had held back.
  struct Piece {
    size_t end;
    std::string_view drafter;
  };

  struct Sampled {
    std::span<const float> logits;
    Token token = 0;
    std::shared_ptr<const Constraint> constraint;  // after it
    std::optional<Error> error;                    // which is raised only if the reply gets this far
  };

  Token choose(std::span<const float> logits, const Constraint* state) const;
  void record(Token token, std::span<const float> logits);
  void stream_text();
  void stream_tokens();

  const TokenTable& table_;
  Request request_;
  std::vector<Token> context_;
  int prompt_size_;
  int limit_;
  Reply reply_;
  PromptScores scores_;
  Sampler sampler_;
  Endings endings_;
  ReplyText text_;
  std::vector<Sampled> sampled_;  // provisional tokens, which extend the context until `keep`
  std::vector<Piece> pieces_;     // by token
  std::vector<DraftNode> tree_;   // not yet streamed
  size_t streamed_bytes_ = 0;
  size_t streamed_tokens_ = 0;
  bool is_finished_ = false;
  std::optional<Error> error_;
  Stopwatch since_started_;
};

}  // namespace hunch

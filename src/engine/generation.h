#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "engine/reply_text.h"
#include "engine/token_table.h"
#include "hunch/request.h"
#include "sampling/sampler.h"

namespace hunch {

// One request as it turns into a reply: sampling, stopping, streaming and counting. It knows nothing of drafts or
// caches, so speculation cannot change what it does.
class Generation {
 public:
  static constexpr int kMaxStops = 256;
  static constexpr int kMaxStopBytes = 4096;
  static constexpr int kMaxPredictionBytes = 4 << 20;
  static constexpr int kMaxTopLogProbs = 1024;

  // Throws for an invalid request. `table` outlives the generation.
  Generation(Request request, const TokenTable& table, int context);

  std::span<const Token> context() const { return context_; }  // the prompt, then the reply so far
  int prompt_size() const { return prompt_size_; }
  int tokens_left() const { return limit_ - static_cast<int>(reply_.tokens.size()); }
  bool speculates() const { return speculate_; }
  float temperature() const { return temperature_; }
  uint64_t seed() const { return reply_.seed; }
  bool is_finished() const { return is_finished_; }
  Timings& timings() { return reply_.timings; }

  // Samples and records the next token. Returns it, or nothing if the reply ends with it.
  std::optional<Token> advance(std::span<const float> logits);
  // Names the drafter that guessed one of the latest tokens; 0 is the last. The name outlives the generation.
  void credit(int tokens_back, std::string_view drafter) {
    pieces_[pieces_.size() - 1 - tokens_back].drafter = drafter;
  }
  void finish(FinishReason reason);
  // Passes new text to the request's callback.
  void stream();
  Reply take_reply();

 private:
  // The text that a token released, which may include some that earlier tokens had held back.
  struct Piece {
    size_t end;
    std::string_view drafter;
  };

  const TokenTable& table_;
  std::vector<Token> context_;
  int prompt_size_;
  int limit_;
  int top_logprobs_;
  bool speculate_;
  float temperature_;
  std::function<void(std::string_view)> on_text_;
  std::function<void(std::string_view, std::string_view)> on_token_text_;
  Reply reply_;
  Sampler sampler_;
  ReplyText text_;
  std::vector<Piece> pieces_;  // by token
  size_t streamed_ = 0;        // bytes
  bool is_finished_ = false;
  Stopwatch since_submitted_;
};

}  // namespace hunch

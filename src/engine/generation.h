#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "engine/reply_text.h"
#include "engine/target.h"
#include "hunch/request.h"
#include "sampling/sampler.h"

namespace hunch {

// One request as it turns into a reply: sampling, stopping, streaming and counting. It knows nothing of drafts or
// caches, so speculation cannot change what it does.
class Generation {
 public:
  static constexpr int kMaxStops = 256;
  static constexpr int kMaxStopBytes = 4096;
  static constexpr int kMaxTopLogProbs = 1024;

  // Throws for an invalid request. `table` outlives the generation.
  Generation(Request request, const TokenTable& table, int context);

  std::span<const Token> context() const { return context_; }  // the prompt, then the reply so far
  int prompt_size() const { return prompt_size_; }
  int tokens_left() const { return limit_ - static_cast<int>(reply_.tokens.size()); }
  bool speculates() const { return speculate_; }
  bool is_finished() const { return is_finished_; }
  Timings& timings() { return reply_.timings; }

  // Samples and records the next token. Returns it, or nothing if the reply ends with it.
  std::optional<Token> advance(std::span<const float> logits);
  void finish(FinishReason reason);
  // Passes new text to the request's callback.
  void stream();
  Reply take_reply();

 private:
  const TokenTable& table_;
  std::vector<Token> context_;
  int prompt_size_;
  int limit_;
  int top_logprobs_;
  bool speculate_;
  std::function<void(std::string_view)> on_text_;
  Reply reply_;
  Sampler sampler_;
  ReplyText text_;
  size_t streamed_ = 0;
  bool is_finished_ = false;
  Stopwatch since_submitted_;
};

}  // namespace hunch

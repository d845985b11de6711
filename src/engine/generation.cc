#include "engine/generation.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/expect.h"

namespace hunch {
namespace {

Request& validated(Request& request, int vocabulary, int context) {
  if (request.prompt.empty()) fail(ErrorKind::invalid_argument, "the prompt is empty");
  if (request.prompt.size() >= context) {
    fail(ErrorKind::context_overflow, "the prompt has {} tokens, which leaves no room for a reply in a context of {}",
         request.prompt.size(), context);
  }
  for (const Token token : request.prompt) expect_token(token, vocabulary);
  if (request.max_tokens.value_or(0) < 0) fail(ErrorKind::invalid_argument, "the token limit is negative");
  if (request.top_logprobs < 0 || request.top_logprobs > Generation::kMaxTopLogProbs) {
    fail(ErrorKind::invalid_argument, "top-logprobs must be from 0 to {}, not {}", Generation::kMaxTopLogProbs,
         request.top_logprobs);
  }
  if (request.stop.size() > Generation::kMaxStops) {
    fail(ErrorKind::invalid_argument, "a request may have {} stop strings, not {}", Generation::kMaxStops,
         request.stop.size());
  }
  for (const std::string& stop : request.stop) {
    if (stop.empty() || stop.size() > Generation::kMaxStopBytes) {
      fail(ErrorKind::invalid_argument, "a stop string must have from 1 to {} bytes", Generation::kMaxStopBytes);
    }
  }
  if (request.prediction.size() > Generation::kMaxPredictionBytes) {
    fail(ErrorKind::invalid_argument, "the prediction is larger than the limit of {} bytes",
         Generation::kMaxPredictionBytes);
  }
  validate(request.sampling, vocabulary);
  return request;
}

}  // namespace

Generation::Generation(Request request, const TokenTable& table, int context)
    : table_(table),
      context_(std::move(validated(request, table.size, context).prompt)),
      prompt_size_(static_cast<int>(context_.size())),
      limit_(std::min(request.max_tokens.value_or(context), context - prompt_size_)),
      top_logprobs_(request.top_logprobs),
      speculate_(request.speculate),
      temperature_(request.sampling.temperature),
      on_text_(std::move(request.on_text)),
      on_token_text_(std::move(request.on_token_text)),
      reply_{.seed = request.seed ? *request.seed : std::random_device()()},
      sampler_(std::move(request.sampling), reply_.seed),
      text_(std::move(request.stop)) {
  if (limit_ == 0) finish(FinishReason::length);
}

std::optional<Token> Generation::advance(std::span<const float> logits) {
  Timings& timings = reply_.timings;
  if (reply_.tokens.empty()) timings.prompt_ms = since_submitted_.milliseconds();

  const Token token = sampler_.sample(logits, context_);
  context_.push_back(token);
  reply_.tokens.push_back(token);
  if (top_logprobs_ > 0) reply_.top_logprobs.push_back(top_log_probs(logits, top_logprobs_));
  ++timings.predicted_n;
  timings.predicted_ms = since_submitted_.milliseconds() - timings.prompt_ms;

  if (table_.ends_generation(token) || text_.append(table_.piece(token))) {
    finish(FinishReason::stop);
  } else if (tokens_left() == 0) {
    finish(FinishReason::length);
  }
  pieces_.push_back({text_.released().size(), {}});
  return is_finished_ ? std::nullopt : std::optional(token);
}

void Generation::finish(FinishReason reason) {
  if (std::exchange(is_finished_, true)) return;
  reply_.finish_reason = reason;
  if (reply_.tokens.empty()) reply_.timings.prompt_ms = since_submitted_.milliseconds();
  text_.finish();
}

// A loop, because the callback may cancel the request, which releases more text.
void Generation::stream() {
  while (streamed_ < text_.released().size()) {
    const auto piece =
        std::partition_point(pieces_.begin(), pieces_.end(), [&](const Piece& p) { return p.end <= streamed_; });
    const Piece next = on_token_text_ && piece != pieces_.end() ? *piece : Piece{text_.released().size(), {}};
    const std::string fresh = text_.released().substr(streamed_, next.end - streamed_);
    streamed_ = next.end;
    if (on_text_) on_text_(fresh);
    if (on_token_text_) on_token_text_(fresh, next.drafter);
  }
}

Reply Generation::take_reply() {
  reply_.text = text_.released();
  return std::move(reply_);
}

}  // namespace hunch

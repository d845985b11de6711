#include "engine/generation.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/expect.h"
#include "engine/loop_rules.h"

namespace hunch {

void Generation::check(const Request& request, int vocabulary, int context) {
  if (request.prompt.empty()) fail(ErrorKind::invalid_argument, "the prompt is empty");
  const bool only_scores = request.prompt_log_probs && request.max_tokens == 0;
  if (request.prompt.size() + (only_scores ? 0 : 1) > context) {
    fail(ErrorKind::context_overflow, "the prompt has {} tokens, which leaves no room for a reply in a context of {}",
         request.prompt.size(), context);
  }
  for (const Token token : request.prompt) expect_token(token, vocabulary);
  if (request.max_tokens.value_or(0) < 0) fail(ErrorKind::invalid_argument, "the token limit is negative");
  if (request.top_logprobs < 0 || request.top_logprobs > kMaxTopLogProbs) {
    fail(ErrorKind::invalid_argument, "top-logprobs must be from 0 to {}, not {}", kMaxTopLogProbs,
         request.top_logprobs);
  }
  if (request.prompt_log_probs && request.prompt.size() * request.top_logprobs > kMaxPromptAlternatives) {
    fail(ErrorKind::invalid_argument, "the prompt's {} tokens with {} alternatives each pass the limit of {} in all",
         request.prompt.size(), request.top_logprobs, kMaxPromptAlternatives);
  }
  if (request.stop.size() > kMaxStops) {
    fail(ErrorKind::invalid_argument, "a request may have {} stop strings, not {}", kMaxStops, request.stop.size());
  }
  for (const std::string& stop : request.stop) {
    if (stop.empty() || stop.size() > kMaxStopBytes) {
      fail(ErrorKind::invalid_argument, "a stop string must have from 1 to {} bytes", kMaxStopBytes);
    }
  }
  if (request.prediction.size() > kMaxPredictionBytes) {
    fail(ErrorKind::invalid_argument, "the prediction is larger than the limit of {} bytes", kMaxPredictionBytes);
  }
  for (const Token token : request.shown_markers) expect_token(token, vocabulary);
  if (request.stop_tokens.size() > kMaxStops) {
    fail(ErrorKind::invalid_argument, "a request may have {} stop tokens, not {}", kMaxStops,
         request.stop_tokens.size());
  }
  for (const Token token : request.stop_tokens) expect_token(token, vocabulary);
  validate(request.sampling, vocabulary);
}

Generation::Generation(Request request, const TokenTable& table, int context)
    : table_(table),
      request_((check(request, table.size, context), std::move(request))),
      context_(std::move(request_.prompt)),
      prompt_size_(static_cast<int>(context_.size())),
      limit_(std::min(request_.max_tokens.value_or(context), context - prompt_size_)),
      reply_{.seed = request_.seed ? *request_.seed : std::random_device()()},
      sampler_(request_.sampling, reply_.seed, prompt_size_),
      endings_(request_, table),
      text_(std::move(request_.stop)) {
  if (limit_ == 0 && !request_.prompt_log_probs) finish(FinishReason::length);
}

void Generation::score(std::span<const float> logits) {
  if (is_finished_) return;
  std::vector<TokenLogProb> best = top_log_probs(logits, std::max(request_.top_logprobs, 1));
  if (best.empty()) return end_with({ErrorKind::bad_file, "the model gave no logit that is a finite number"});
  // `log_prob` would give the same bits, but sum over the vocabulary again.
  const Token token = context_[scored() + 1];
  const auto own = std::ranges::find(best, token, &TokenLogProb::token);
  scores_.log_probs.push_back(own != best.end() ? own->log_prob : log_prob(logits, token));
  if (request_.top_logprobs > 0) scores_.alternatives.push_back(std::move(best));
}

void Generation::adopt_scores(const PromptScores& known, int count) {
  for (int position = scored(); position < count && position < std::ssize(known.log_probs); ++position) {
    scores_.log_probs.push_back(known.log_probs[position]);
    if (request_.top_logprobs > 0) scores_.alternatives.push_back(known.alternatives[position]);
  }
}

void Generation::end_with(const Error& error) {
  if (!request_.on_error) throw Error(error);
  error_ = error;
  finish(FinishReason::cancelled);
}

Token Generation::choose(std::span<const float> logits, const Constraint* state) const {
  if (state == nullptr) return sampler_.sample(logits, context_);
  std::optional<Token> token = sampler_.sample(logits, context_, *endings_.with_stops(*state));
  if (!token) token = endings_.last_resort(logits, *state);
  if (!token) fail(ErrorKind::invalid_argument, "no token can continue the reply in the format that was asked for");
  return *token;
}

std::optional<Token> Generation::sample_ahead(std::span<const float> logits) {
  if (sampled_.empty()) sampler_.settle(context_);
  const std::shared_ptr<const Constraint> before = sampled_.empty() ? constraint() : sampled_.back().constraint;
  Sampled& next = sampled_.emplace_back(Sampled{logits});
  try {
    next.token = choose(logits, before.get());
    if (before) next.constraint = endings_.contains(next.token) ? before : before->after(next.token);
  } catch (const Error& error) {
    next.error = error;
    return std::nullopt;
  }
  context_.push_back(next.token);
  const bool is_last = endings_.contains(next.token) || sampled_.size() == tokens_left();
  return is_last ? std::nullopt : std::optional(next.token);
}

int Generation::keep(int count) {
  if (!has_begun()) reply_.timings.prompt_ms = since_started_.milliseconds();
  const std::vector<Sampled> sampled = std::exchange(sampled_, {});
  context_.resize(prompt_size_ + reply_.tokens.size());
  int kept = 0;
  for (; kept < count && !is_finished_; ++kept) {
    const Sampled& next = sampled[kept];
    if (next.error) {
      end_with(*next.error);
      break;
    }
    request_.constraint = next.constraint;
    record(next.token, next.logits);
  }
  return kept;
}

void Generation::record(Token token, std::span<const float> logits) {
  context_.push_back(token);
  reply_.tokens.push_back(token);
  if (request_.top_logprobs > 0) reply_.top_logprobs.push_back(top_log_probs(logits, request_.top_logprobs));
  if (request_.log_probs) reply_.log_probs.push_back(log_prob(logits, token));
  ++reply_.timings.predicted_n;
  reply_.timings.predicted_ms = since_started_.milliseconds() - reply_.timings.prompt_ms;

  const bool is_end = endings_.contains(token);
  const bool is_shown = std::ranges::count(request_.shown_markers, token) > 0;
  if (text_.append(is_shown ? table_.marker(token) : is_end ? "" : table_.piece(token)) || is_end) {
    finish(FinishReason::stop);
  } else if (tokens_left() == 0) {
    finish(FinishReason::length);
  } else if (request_.stop_loops && loops::should_abort(reply_.tokens)) {
    finish(FinishReason::loop);
  }
  pieces_.push_back({text_.released().size(), {}});
}

void Generation::finish(FinishReason reason) {
  if (std::exchange(is_finished_, true)) return;
  reply_.finish_reason = reason;
  if (!has_begun()) reply_.timings.prompt_ms = since_started_.milliseconds();
  text_.finish();
}

void Generation::stream() {
  if (!tree_.empty()) request_.on_tree(std::exchange(tree_, {}));
  if (request_.on_token) stream_tokens();
  if (request_.on_text) stream_text();
  if (const std::optional<Error> error = std::exchange(error_, std::nullopt)) request_.on_error(*error);
}

void Generation::stream_tokens() {
  while (streamed_tokens_ < pieces_.size()) {
    const size_t index = streamed_tokens_++;
    const size_t start = index == 0 ? 0 : pieces_[index - 1].end;
    const std::string text = text_.released().substr(start, pieces_[index].end - start);  // a cancel may move the whole
    request_.on_token(
        {.token = reply_.tokens[index],
         .text = text,
         .drafter = pieces_[index].drafter,
         .log_prob = request_.log_probs ? reply_.log_probs[index] : 0,
         .top_logprobs = request_.top_logprobs > 0 ? reply_.top_logprobs[index] : std::span<TokenLogProb>(),
         .timings = reply_.timings,
         .prompt_log_probs = index == 0 ? scores_.log_probs : std::span<float>(),
         .prompt_top_logprobs = index == 0 ? scores_.alternatives : std::span<std::vector<TokenLogProb>>()});
  }
}

// A loop, because the callback may cancel the request, which releases more text.
void Generation::stream_text() {
  while (streamed_bytes_ < text_.released().size()) {
    const std::string fresh = text_.released().substr(streamed_bytes_);
    streamed_bytes_ += fresh.size();
    request_.on_text(fresh);
  }
}

Reply Generation::take_reply() {
  reply_.text = text_.released();
  reply_.stop_string = text_.stop_found();
  reply_.prompt_log_probs = std::move(scores_.log_probs);
  reply_.prompt_top_logprobs = std::move(scores_.alternatives);
  return std::move(reply_);
}

}  // namespace hunch

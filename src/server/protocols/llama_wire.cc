#include "server/protocols/llama_wire.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <utility>

#include "base/stopwatch.h"
#include "base/utf8.h"
#include "server/choices.h"
#include "server/common_fields.h"
#include "server/protocols/timings.h"

namespace hunch::server {
namespace {

constexpr size_t kMaxResponseFields = 256;

// 0.8f becomes 0.8, not 0.800000011920929.
double shortest(float value) {
  char digits[32];
  double wide = value;
  std::from_chars(digits, std::to_chars(digits, std::end(digits), value).ptr, wide);
  return wide;
}

// Finds where a growing text's lines, after the first, stop being indented enough.
class IndentCheck {
 public:
  explicit IndentCheck(int least) : least_(least) {}

  // The place of the first character that comes too early in its line, if there is one yet.
  std::optional<size_t> breach(std::string_view text) {
    for (; checked_ < text.size(); ++checked_) {
      const char c = text[checked_];
      if (missing_ > 0 && c != ' ' && c != '\t') return checked_;
      missing_ = c == '\n' ? least_ : std::max(missing_, 1) - 1;
    }
    return std::nullopt;
  }

 private:
  int least_;
  int missing_ = 0;  // of the present line's indentation
  size_t checked_ = 0;
};

// A path such as "timings/prompt_n" becomes a flat key. One that leads nowhere is left out.
Json selected(const Json& all, const std::vector<std::string>& paths) {
  Json chosen = Json::object();
  for (const std::string& path : paths) {
    const Json* value = &all;
    for (size_t start = 0; value != nullptr && start <= path.size();) {
      const size_t end = std::min(path.find('/', start), path.size());
      const auto member = value->find(path.substr(start, end - start));
      value = member == value->end() ? nullptr : &*member;
      start = end + 1;
    }
    if (value != nullptr) chosen[path] = *value;
  }
  return chosen;
}

class LlamaWire final : public Wire {
 public:
  LlamaWire(const Visit& visit, const Call& call, bool is_truncated)
      : served_(visit.served),
        index_(call.index),
        prompt_(call.request.prompt),
        settings_(generation_settings(call.request.sampling, call.request.seed, call.request.max_tokens)),
        max_tokens_(call.request.max_tokens),
        is_truncated_(is_truncated),
        streams_(call.streams),
        has_probabilities_(call.request.top_logprobs > 0),
        returns_tokens_(visit.body["return_tokens"].boolean().value_or(false)),
        times_each_token_(visit.body["timings_per_token"].boolean().value_or(false)),
        time_limit_ms_(visit.body["t_max_predict_ms"].number().value_or(0)),
        indent_(visit.body["n_indent"].count().value_or(0)) {
    settings_.update({{"stop", call.request.stop}, {"n_probs", call.request.top_logprobs}, {"stream", call.streams}});
    const Field fields = visit.body["response_fields"];
    if (fields.json().size() > kMaxResponseFields) fields.refuse("may have 256 entries");
    for (const Field& field : fields.items()) fields_.push_back(field.text());
  }

  std::string update(std::span<const ReplyDelta> /*deltas*/, const TokenEvent* token, const Answer& answer) override {
    Json chunk = {{"index", index_},
                  {"content", unsent(answer)},
                  {"tokens", token != nullptr ? Json::array({token->token}) : Json::array()},
                  {"stop", false},
                  {"id_slot", -1},
                  {"tokens_predicted", streamed_tokens_ += token != nullptr ? 1 : 0},
                  {"tokens_evaluated", answer.prompt_tokens}};
    if (token != nullptr && times_each_token_) chunk["timings"] = timings_json(token->timings);
    if (token != nullptr && has_probabilities_)
      chunk["completion_probabilities"] =
          Json::array({choice_json({token->token, token->log_prob}, token->top_logprobs)});
    return event(chunk);
  }

  std::string closing(const Reply& reply, const Answer& answer) override { return event(whole(reply, answer)); }

  Json whole(const Reply& reply, const Answer& answer) override {
    // The pass in which this wire stopped the reply may have given more tokens, and they are no part of it.
    const std::vector<Token> tokens(reply.tokens.begin(),
                                    reply.tokens.begin() + std::min(reply.tokens.size(), tokens_));
    Timings timings = reply.timings;
    timings.predicted_n = static_cast<int>(tokens.size());
    const std::string content = unsent(answer);
    const bool fills_context =
        !is_stopped_ && reply.finish_reason == FinishReason::length && max_tokens_ != timings.predicted_n;
    settings_["seed"] = reply.seed;
    Json result = {{"index", index_},
                   {"content", content},
                   {"tokens", returns_tokens_ && !streams_ ? Json(tokens) : Json::array()},
                   {"id_slot", -1},
                   {"stop", true},
                   {"model", served_.settings.name},
                   {"tokens_predicted", tokens.size()},
                   {"tokens_evaluated", answer.prompt_tokens},
                   {"generation_settings", settings_},
                   {"prompt", served_.tokenizer.decode(prompt_)},
                   {"has_new_line", answer.content.find('\n') < sent_},
                   {"truncated", is_truncated_ || fills_context},
                   {"stop_type", stop_type(reply)},
                   {"stopping_word", is_stopped_ ? std::string() : reply.stop_string},
                   {"tokens_cached", answer.prompt_tokens + std::max(timings.predicted_n - 1, 0)},
                   {"timings", timings_json(timings, answer)}};
    if (has_probabilities_ && !streams_) {
      Json choices = Json::array();
      for (size_t i = 0; i < std::min({tokens.size(), reply.log_probs.size(), reply.top_logprobs.size()}); ++i)
        choices.push_back(choice_json({tokens[i], reply.log_probs[i]}, reply.top_logprobs[i]));
      result["completion_probabilities"] = std::move(choices);
    }
    return fields_.empty() ? result : selected(result, fields_);
  }

  bool is_done(const TokenEvent& token, const Answer& answer) override {
    if (tokens_++ == 0) since_first_token_ = {};
    // Time runs out only at the end of a line.
    const bool is_late = time_limit_ms_ > 0 && token.text.find('\n') != std::string_view::npos &&
                         since_first_token_.milliseconds() > time_limit_ms_;
    return is_stopped_ = is_late || indent_.breach(answer.content);
  }

 private:
  std::string unsent(const Answer& answer) {
    const size_t end = indent_.breach(answer.content).value_or(answer.content.size());
    const size_t start = std::exchange(sent_, end);
    return answer.content.substr(start, end - start);
  }

  const char* stop_type(const Reply& reply) const {
    if (!is_stopped_ && reply.finish_reason == FinishReason::loop) return "loop";
    if (is_stopped_ || reply.finish_reason != FinishReason::stop) return "limit";
    return reply.stop_string.empty() ? "eos" : "word";
  }

  Json token_json(TokenLogProb entry) const {
    const std::string_view piece = served_.tokenizer.piece(entry.token);
    return {{"id", entry.token},
            {"token", piece.substr(0, utf8::complete_length(piece))},
            {"bytes", byte_values(piece)},
            {"logprob", std::max(entry.log_prob, std::numeric_limits<float>::lowest())}};  // JSON has no infinity
  }

  Json choice_json(TokenLogProb chosen, std::span<const TokenLogProb> best) const {
    Json choice = token_json(chosen);
    Json& rivals = choice["top_logprobs"] = Json::array();
    for (const TokenLogProb& entry : best) rivals.push_back(token_json(entry));
    return choice;
  }

  const Served& served_;
  int index_;
  std::vector<Token> prompt_;
  Json settings_;
  std::optional<int> max_tokens_;
  bool is_truncated_;
  bool streams_;
  bool has_probabilities_;
  bool returns_tokens_;
  bool times_each_token_;
  double time_limit_ms_;
  IndentCheck indent_;
  std::vector<std::string> fields_;

  Stopwatch since_first_token_;
  size_t tokens_ = 0;
  int streamed_tokens_ = 0;
  size_t sent_ = 0;          // bytes of the content
  bool is_stopped_ = false;  // by one of this wire's limits
};

// An unstreamed reply is written in one go on the engine's thread, and all others wait for that.
void expect_few_probabilities(const Visit& visit, const Call& call, int64_t choices) {
  constexpr int kAlwaysAllowed = 20;
  constexpr int64_t kMaxInAll = 100'000;
  const int64_t each = call.request.top_logprobs;
  if (call.streams || each <= kAlwaysAllowed) return;
  if (choices * each * call.request.max_tokens.value_or(visit.served.generator.context()) > kMaxInAll) {
    visit.body["n_probs"].refuse(fmt::format(
        "times 'n_predict' may be {} for all choices together when it is above {}, unless the reply is streamed",
        kMaxInAll, kAlwaysAllowed));
  }
}

void read_probabilities(const Field& body, Request& request) {
  request.top_logprobs = std::max(body["n_probs"].count().value_or(0), 0);
  request.log_probs = request.top_logprobs > 0;
  if (request.log_probs && body["post_sampling_probs"].boolean().value_or(false))
    body["post_sampling_probs"].refuse("is not supported");
}

}  // namespace

void answer_completion(const Visit& visit, size_t prompts,
                       const std::function<std::vector<Token>(size_t prompt)>& tokens_of, bool is_truncated) {
  std::vector<Call> calls = calls_for_choices(visit, prompts, [&](size_t prompt) {
    Call call = completion_call(visit, tokens_of(prompt), {.choices = true});
    Sampling& sampling = call.request.sampling;  // llama.cpp has one window for all penalties
    sampling.frequency_window = sampling.frequency_window.value_or(sampling.penalty_window);
    read_probabilities(visit.body, call.request);
    return call;
  });
  expect_few_probabilities(visit, calls[0], std::ssize(calls));
  answer(visit, std::move(calls),
         [&](const Call& call) { return std::make_unique<LlamaWire>(visit, call, is_truncated); });
}

Json generation_settings(const Sampling& sampling, std::optional<uint64_t> seed, std::optional<int> max_tokens) {
  return {{"seed", seed ? Json(*seed) : Json(-1)},
          {"n_predict", max_tokens.value_or(-1)},
          {"max_tokens", max_tokens.value_or(-1)},
          {"temperature", shortest(sampling.temperature)},
          {"top_k", sampling.top_k},
          {"top_p", shortest(sampling.top_p)},
          {"min_p", shortest(sampling.min_p)},
          {"repeat_last_n", sampling.penalty_window},
          {"repeat_penalty", shortest(sampling.repeat_penalty)},
          {"presence_penalty", shortest(sampling.presence_penalty)},
          {"frequency_penalty", shortest(sampling.frequency_penalty)}};
}

Json byte_values(std::string_view bytes) { return std::vector<unsigned char>(bytes.begin(), bytes.end()); }

std::optional<Token> token_for(const Tokenizer& tokenizer, std::string_view role) {
  for (const auto& [name, token] : tokenizer.roles()) {
    if (name == role) return token;
  }
  return std::nullopt;
}

}  // namespace hunch::server

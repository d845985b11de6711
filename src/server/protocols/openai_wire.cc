#include "server/protocols/openai_wire.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/protocols/timings.h"
#include "server/unsupported_fields.h"

namespace hunch::server {
namespace {

constexpr Unsupported kUnsupportedByWire[] = {
    {"n_indent", "use /completion or /infill"},
    {"t_max_predict_ms", "use /completion or /infill", -Unsupported::kAny, 0},
    {"post_sampling_probs", "log-probabilities are those of the model, before sampling"},
};

const char* finish_reason(const Reply& reply, const Answer& answer) {
  if (reply.finish_reason == FinishReason::stop) return answer.calls.empty() ? "stop" : "tool_calls";
  return reply.finish_reason == FinishReason::loop ? "loop" : "length";
}

}  // namespace

void OpenAiWire::ask_for_log_probs(const Field& count, Request& request) {
  request.log_probs = true;
  request.top_logprobs = count.count().value_or(0);
  if (request.top_logprobs < 0 || request.top_logprobs > kMaxTopLogProbs)
    count.refuse(fmt::format("must be from 0 to {}", kMaxTopLogProbs));
}

OpenAiResponse::OpenAiResponse(Tokenizer vocabulary, std::string model_name, const Field& body, size_t count)
    : tokenizer(std::move(vocabulary)),
      model(std::move(model_name)),
      wants_usage(body["stream_options"]["include_usage"].boolean().value_or(false)),
      wants_each_timing(body["timings_per_token"].boolean().value_or(false)),
      choices(count) {
  refuse_unsupported(body, kUnsupportedByWire);
}

OpenAiWire::OpenAiWire(std::shared_ptr<OpenAiResponse> response, const Call& call, Names names)
    : response_(std::move(response)),
      names_(names),
      index_(call.index),
      repeats_prompt_(call.repeats_prompt),
      has_prediction_(!call.request.prediction.empty()),
      wants_log_probs_(call.request.log_probs),
      scores_prompt_(call.request.prompt_log_probs) {}

// As at OpenAI, the end token has no entry, so that the entries spell the reply. After a scored prompt it has one:
// lm-evaluation-harness asks for one token and drops the last entry, which would otherwise be the prompt's.
bool OpenAiWire::is_scored(Token token) const {
  return wants_log_probs_ && (scores_prompt_ || !std::ranges::binary_search(response_->end_tokens, token));
}

Json OpenAiWire::frame(std::string_view object) const {
  return {{"id", std::string(names_.id_prefix) + response_->id},
          {"object", object},
          {"created", response_->created},
          {"model", response_->model},
          {"system_fingerprint", "hunch-" HUNCH_VERSION},
          {"choices", Json::array()}};
}

Json OpenAiWire::frame(std::string_view object, Json content, Json log_probs, Json finish_reason) const {
  content["index"] = index_;
  content["logprobs"] = std::move(log_probs);
  content["finish_reason"] = std::move(finish_reason);
  Json json = frame(object);
  json["choices"].push_back(std::move(content));
  return json;
}

// A prompt counts once, however many choices it has.
void OpenAiWire::count_usage(const Reply& reply, const Answer& answer) {
  ++response_->finished;
  OpenAiResponse::Usage& sum = response_->usage;
  if (!repeats_prompt_) {
    sum.prompt += answer.prompt_tokens;
    sum.cached += reply.timings.cache_n;
  }
  sum.completion += std::ssize(reply.tokens);
  sum.reasoning += answer.reasoning_tokens;
  const auto share = std::ranges::find(reply.timings.drafters, "prediction", &DrafterShare::name);
  if (share == reply.timings.drafters.end()) return;
  sum.accepted_predictions += share->accepted;
  sum.rejected_predictions += share->drafted - share->accepted;
}

Json OpenAiWire::usage() const {
  const OpenAiResponse::Usage& sum = response_->usage;
  Json details = {{"reasoning_tokens", sum.reasoning}};
  if (has_prediction_) {
    details["accepted_prediction_tokens"] = sum.accepted_predictions;
    details["rejected_prediction_tokens"] = sum.rejected_predictions;
  }
  return {{"prompt_tokens", sum.prompt},
          {"completion_tokens", sum.completion},
          {"total_tokens", sum.prompt + sum.completion},
          {"prompt_tokens_details", {{"cached_tokens", sum.cached}}},
          {"completion_tokens_details", std::move(details)}};
}

Json OpenAiWire::chunk(Json content, const TokenEvent* token, const Answer& answer) {
  Json log_probs;
  if (token != nullptr && is_scored(token->token)) {
    const ScoredToken scored = {{token->token, token->log_prob}, token->top_logprobs};
    log_probs = log_probs_json({&scored, 1});
  }
  Json json = frame(names_.chunk, std::move(content), std::move(log_probs), nullptr);
  if (token != nullptr && response_->wants_each_timing) json["timings"] = timings_json(token->timings, answer);
  return json;
}

std::string OpenAiWire::closing(const Reply& reply, const Answer& answer) {
  Json last = frame(names_.chunk, no_content(), nullptr, finish_reason(reply, answer));
  last["seed"] = reply.seed;
  last["timings"] = timings_json(reply.timings, answer);
  std::string bytes = event(last);
  count_usage(reply, answer);
  if (response_->finished < response_->choices) return bytes;
  if (response_->wants_usage) {
    last["choices"].clear();
    last["usage"] = usage();
    bytes += event(last);
  }
  return bytes + "data: [DONE]\n\n";
}

Json OpenAiWire::whole(const Reply& reply, const Answer& answer) {
  std::vector<ScoredToken> scored;
  for (size_t i = 0; i < reply.log_probs.size(); ++i) {
    if (!is_scored(reply.tokens[i])) continue;
    scored.push_back({{reply.tokens[i], reply.log_probs[i]}});
    if (i < reply.top_logprobs.size()) scored.back().alternatives = reply.top_logprobs[i];
  }
  Json json = frame(names_.whole, whole_content(answer), wants_log_probs_ ? log_probs_json(scored) : Json(),
                    finish_reason(reply, answer));
  count_usage(reply, answer);
  json["usage"] = usage();
  json["seed"] = reply.seed;
  json["timings"] = timings_json(reply.timings, answer);
  return json;
}

// The response's own seed and timings are those of its first choice.
Json OpenAiWire::join(Json wholes) {
  Json choices = Json::array();
  for (Json& whole : wholes) {
    choices.push_back(std::move(whole["choices"][0]));
    choices.back()["seed"] = whole["seed"];
    choices.back()["timings"] = whole["timings"];
  }
  Json json = std::move(wholes[0]);
  json["choices"] = std::move(choices);
  json["usage"] = usage();
  return json;
}

}  // namespace hunch::server

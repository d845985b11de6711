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

OpenAiWire::OpenAiWire(const Visit& visit, const Request& request, Names names)
    : tokenizer_(visit.served.tokenizer),
      model_(visit.served.settings.name),
      names_(names),
      id_(fresh_id(names.id_prefix)),
      has_prediction_(!request.prediction.empty()),
      wants_log_probs_(request.log_probs),
      wants_usage_(visit.body["stream_options"]["include_usage"].boolean().value_or(false)),
      wants_each_timing_(visit.body["timings_per_token"].boolean().value_or(false)),
      end_tokens_(tokenizer_.stop_set()) {
  refuse_unsupported(visit.body, kUnsupportedByWire);
}

// As at OpenAI, the end token has no entry, so that the entries spell the reply.
bool OpenAiWire::is_scored(Token token) const {
  return wants_log_probs_ && !std::binary_search(end_tokens_.begin(), end_tokens_.end(), token);
}

Json OpenAiWire::frame(std::string_view object) const {
  return {{"id", id_},
          {"object", object},
          {"created", created_},
          {"model", model_},
          {"system_fingerprint", "hunch-" HUNCH_VERSION},
          {"choices", Json::array()}};
}

Json OpenAiWire::frame(std::string_view object, Json content, Json log_probs, Json finish_reason) const {
  content["index"] = 0;
  content["logprobs"] = std::move(log_probs);
  content["finish_reason"] = std::move(finish_reason);
  Json json = frame(object);
  json["choices"].push_back(std::move(content));
  return json;
}

Json OpenAiWire::usage(const Reply& reply, const Answer& answer) const {
  Json details = {{"reasoning_tokens", answer.reasoning_tokens}};
  if (has_prediction_) {
    const auto found = std::ranges::find(reply.timings.drafters, "prediction", &DrafterShare::name);
    const DrafterShare share = found == reply.timings.drafters.end() ? DrafterShare{} : *found;
    details["accepted_prediction_tokens"] = share.accepted;
    details["rejected_prediction_tokens"] = share.drafted - share.accepted;
  }
  return {{"prompt_tokens", answer.prompt_tokens},
          {"completion_tokens", reply.tokens.size()},
          {"total_tokens", answer.prompt_tokens + reply.tokens.size()},
          {"prompt_tokens_details", {{"cached_tokens", reply.timings.cache_n}}},
          {"completion_tokens_details", std::move(details)}};
}

Json OpenAiWire::chunk(Json content, const TokenEvent* token, const Answer& answer) {
  Json log_probs;
  if (token != nullptr && is_scored(token->token)) {
    const ScoredToken scored = {{token->token, token->log_prob}, token->top_logprobs};
    log_probs = log_probs_json({&scored, 1});
  }
  Json json = frame(names_.chunk, std::move(content), std::move(log_probs), nullptr);
  if (token != nullptr && wants_each_timing_) json["timings"] = timings_json(token->timings, answer);
  return json;
}

std::string OpenAiWire::closing(const Reply& reply, const Answer& answer) {
  Json last = frame(names_.chunk, no_content(), nullptr, finish_reason(reply, answer));
  last["seed"] = reply.seed;
  last["timings"] = timings_json(reply.timings, answer);
  std::string bytes = event(last);
  if (wants_usage_) {
    last["choices"].clear();
    last["usage"] = usage(reply, answer);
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
  json["usage"] = usage(reply, answer);
  json["seed"] = reply.seed;
  json["timings"] = timings_json(reply.timings, answer);
  return json;
}

}  // namespace hunch::server

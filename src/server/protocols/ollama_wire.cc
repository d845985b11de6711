#include "server/protocols/ollama_wire.h"

#include <algorithm>

#include "server/protocols/llama_wire.h"
#include "server/protocols/ollama_fields.h"

namespace hunch::server {
namespace {

// Ollama's calls come whole, with an object for their arguments. One that was cut off has no such form.
Json whole_ollama_calls(const Answer& answer) {
  Json calls = Json::array();
  for (const ToolCall& call : answer.calls) {
    try {
      Json function = {{"index", calls.size()}, {"name", call.name}, {"arguments", read_json(call.arguments)}};
      calls.push_back({{"id", call.id}, {"function", std::move(function)}});
    } catch (const Refusal&) {  // `done_reason` tells
    }
  }
  return calls;
}

Json ollama_frame(OllamaRoute route, const std::string& model, const std::string& content = {},
                  const std::string& thinking = {}, const Json& calls = {}) {
  Json json = {{"model", model}, {"created_at", timestamp()}};
  const bool is_chat = route == OllamaRoute::chat;
  if (is_chat) json["message"]["role"] = "assistant";
  Json& place = is_chat ? json["message"] : json;
  place[is_chat ? "content" : "response"] = content;
  if (!thinking.empty()) place["thinking"] = thinking;
  if (!calls.empty()) place["tool_calls"] = calls;
  json["done"] = false;
  return json;
}

class OllamaWire final : public Wire {
 public:
  OllamaWire(OllamaRoute route, const Served& served, const Request& request, bool gives_context,
             const Stopwatch& since_arrival)
      : route_(route),
        model_(served.settings.name),
        tokenizer_(served.tokenizer),
        end_tokens_(tokenizer_.stop_set()),
        wants_log_probs_(request.log_probs),
        prompt_(gives_context ? request.prompt : std::vector<Token>()),
        since_arrival_(since_arrival),
        load_ms_(since_arrival.milliseconds()) {}

  // Clients parse every line, so the format has no room for one.
  std::string ping() const override { return {}; }

  std::string update(std::span<const ReplyDelta> deltas, const TokenEvent* token, const Answer& /*answer*/) override {
    std::string content, thinking;
    for (const ReplyDelta& delta : deltas) {
      if (delta.kind == ReplyDelta::Kind::content) content += delta.text;
      if (delta.kind == ReplyDelta::Kind::reasoning) thinking += delta.text;
    }
    const bool has_score = token != nullptr && is_scored(token->token);
    if (content.empty() && thinking.empty() && !has_score) return {};
    Json json = ollama_frame(route_, model_, content, thinking);
    if (has_score) json["logprobs"].push_back(score({token->token, token->log_prob}, token->top_logprobs));
    return json_line(json);
  }

  std::string closing(const Reply& reply, const Answer& answer) override {
    const Json calls = whole_ollama_calls(answer);
    const std::string lines = calls.empty() ? "" : json_line(ollama_frame(route_, model_, {}, {}, calls));
    return lines + json_line(finished(ollama_frame(route_, model_), reply, answer, calls.size()));
  }

  std::string failure(const Refusal& refusal) override { return refusal.ollama_body() + '\n'; }

  Json whole(const Reply& reply, const Answer& answer) override {
    const Json calls = whole_ollama_calls(answer);
    Json json = ollama_frame(route_, model_, answer.content, answer.reasoning, calls);
    for (size_t i = 0; i < reply.log_probs.size(); ++i) {
      if (!is_scored(reply.tokens[i])) continue;
      std::span<const TokenLogProb> alternatives;
      if (i < reply.top_logprobs.size()) alternatives = reply.top_logprobs[i];
      json["logprobs"].push_back(score({reply.tokens[i], reply.log_probs[i]}, alternatives));
    }
    return finished(std::move(json), reply, answer, calls.size());
  }

 private:
  bool is_scored(Token token) const { return wants_log_probs_ && !std::ranges::binary_search(end_tokens_, token); }

  Json score(TokenLogProb scored, std::span<const TokenLogProb> alternatives = {}) const {
    const std::string_view piece = tokenizer_.piece(scored.token);
    // JSON has no minus infinity.
    Json json = {{"token", piece}, {"logprob", std::max(-9999.f, scored.log_prob)}, {"bytes", byte_values(piece)}};
    for (const TokenLogProb& other : alternatives) json["top_logprobs"].push_back(score(other));
    return json;
  }

  Json finished(Json json, const Reply& reply, const Answer& answer, size_t whole_calls) const {
    const auto nanoseconds = [](double milliseconds) { return static_cast<int64_t>(milliseconds * 1e6); };
    const bool is_whole = reply.finish_reason == FinishReason::stop && whole_calls == answer.calls.size();
    json["done"] = true;
    json["done_reason"] = is_whole ? "stop" : "length";
    if (!prompt_.empty()) {
      Json& context = json["context"] = prompt_;
      for (const Token token : reply.tokens) context.push_back(token);
    }
    json["total_duration"] = nanoseconds(since_arrival_.milliseconds());
    json["load_duration"] = nanoseconds(load_ms_);
    json["prompt_eval_count"] = answer.prompt_tokens;
    json["prompt_eval_duration"] = nanoseconds(reply.timings.prompt_ms);
    json["eval_count"] = reply.tokens.size();
    json["eval_duration"] = nanoseconds(reply.timings.predicted_ms);
    return json;
  }

  const OllamaRoute route_;
  const std::string& model_;
  const Tokenizer& tokenizer_;
  const std::vector<Token> end_tokens_;
  const bool wants_log_probs_;
  const std::vector<Token> prompt_;  // empty unless the reply has a `context`
  const Stopwatch since_arrival_;
  const double load_ms_;
};

}  // namespace

std::unique_ptr<Wire> ollama_wire(OllamaRoute route, const Served& served, const Request& request, bool gives_context,
                                  const Stopwatch& since_arrival) {
  return std::make_unique<OllamaWire>(route, served, request, gives_context, since_arrival);
}

Json empty_ollama_reply(OllamaRoute route, const std::string& model, std::string_view done_reason) {
  Json json = ollama_frame(route, model);
  json["done"] = true;
  json["done_reason"] = done_reason;
  return json;
}

}  // namespace hunch::server

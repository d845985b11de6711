#include <fmt/core.h>

#include <algorithm>

#include "base/utf8.h"
#include "server/common_fields.h"
#include "server/protocols/openai_wire.h"
#include "server/routes.h"

namespace hunch::server {
namespace {

// OpenAI's way to keep tokens apart that are no whole characters.
std::string spelling(std::string_view piece) {
  if (utf8::repair(piece) == piece) return std::string(piece);
  std::string text = "bytes:";
  for (const uint8_t byte : piece) text += fmt::format("\\x{:02x}", byte);
  return text;
}

class TextWire final : public OpenAiWire {
 public:
  TextWire(const Visit& visit, const Call& call)
      : OpenAiWire(visit, call.request, {"cmpl-", "text_completion", "text_completion"}) {}

  std::string update(std::span<const ReplyDelta> deltas, const TokenEvent* token, const Answer& answer) override {
    if (deltas.empty() && !is_scored(token->token)) return {};
    std::string text;
    for (const ReplyDelta& delta : deltas) text += delta.text;
    return event(chunk({{"text", std::move(text)}}, token, answer));
  }

 private:
  Json whole_content(const Answer& answer) const override { return {{"text", answer.content}}; }
  Json no_content() const override { return {{"text", ""}}; }

  Json log_probs_json(std::span<const ScoredToken> tokens) override {
    Json json = {{"tokens", Json::array()},
                 {"token_logprobs", Json::array()},
                 {"top_logprobs", Json::array()},
                 {"text_offset", Json::array()}};
    for (const auto& [chosen, alternatives] : tokens) {
      const std::string_view piece = tokenizer().piece(chosen.token);
      json["tokens"].push_back(spelling(piece));
      json["token_logprobs"].push_back(finite(chosen.log_prob));
      json["text_offset"].push_back(characters_);
      characters_ += std::ranges::count_if(piece, [](char byte) { return (byte & 0xc0) != 0x80; });

      Json& best = json["top_logprobs"].emplace_back(Json::object());
      for (const auto& [token, log_prob] : alternatives) best[spelling(tokenizer().piece(token))] = finite(log_prob);
      best[spelling(piece)] = finite(chosen.log_prob);
    }
    return json;
  }

  int64_t characters_ = 0;
};

// A list without a token id is a batch of prompts.
Field only_prompt(const Field& prompt) {
  const Json& json = prompt.json();
  if (!json.is_array() || json.empty() || std::ranges::any_of(json, &Json::is_number)) return prompt;
  if (json.size() > 1) prompt.refuse("holds several prompts, which is not supported: send a request for each");
  return prompt.items()[0];
}

}  // namespace

void completions(const Visit& visit) {
  const Field& body = visit.body;
  Call call = completion_call(visit, read_raw_prompt(visit, only_prompt(body["prompt"])));
  if (const Field count = body["logprobs"]; count && count.json() != false) {
    OpenAiWire::ask_for_log_probs(count.json() == true ? body["top_logprobs"] : count, call.request);
  } else if (body["n_probs"].count().value_or(0) != 0) {
    OpenAiWire::ask_for_log_probs(body["n_probs"], call.request);
  }
  auto wire = std::make_unique<TextWire>(visit, call);
  answer(visit, std::move(call), std::move(wire));
}

}  // namespace hunch::server

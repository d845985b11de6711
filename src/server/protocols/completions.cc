#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/utf8.h"
#include "server/choices.h"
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

int64_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

// Where each token of a prompt starts in its text, in characters. A token that the text lacks, such as an added BOS or
// one that the tokenizer has normalised, takes no room.
std::vector<int64_t> offsets_in(std::string_view text, std::span<const Token> tokens, const Tokenizer& tokenizer) {
  constexpr size_t kMostSkipped = 32;  // bytes, to find the place again after such a token
  std::vector<int64_t> offsets;
  int64_t characters = 0;
  for (const Token token : tokens) {
    std::string_view piece = tokenizer.piece(token);
    if (piece.starts_with(' ') && !text.starts_with(piece) && text.starts_with(piece.substr(1)))
      piece.remove_prefix(1);  // the tokenizer added this space
    const size_t reach = offsets.empty() ? 0 : kMostSkipped;
    const size_t start = text.substr(0, reach + piece.size()).find(piece);
    const bool is_found = start != std::string_view::npos;
    if (is_found) characters += count_characters(text.substr(0, start));
    offsets.push_back(characters);
    if (!is_found) continue;
    characters += count_characters(piece);
    text.remove_prefix(start + piece.size());
  }
  return offsets;
}

class TextWire final : public OpenAiWire {
 public:
  TextWire(std::shared_ptr<OpenAiResponse> response, const Call& call, std::string echo)
      : OpenAiWire(std::move(response), call, {"cmpl-", "text_completion", "text_completion"}),
        echo_(std::move(echo)),
        characters_(count_characters(echo_)) {
    if (call.request.prompt_log_probs) scored_prompt_ = call.request.prompt;
  }

  std::string opening(const Answer& empty) override {
    return echo_.empty() || !scored_prompt_.empty() ? std::string() : event(chunk({{"text", echo_}}, nullptr, empty));
  }

  std::string update(std::span<const ReplyDelta> deltas, const TokenEvent* token, const Answer& answer) override {
    if (deltas.empty() && !is_scored(token->token)) return {};
    std::string text;
    for (const ReplyDelta& delta : deltas) text += delta.text;
    const std::string before = token ? scored_echo(token->prompt_log_probs, token->prompt_top_logprobs, answer) : "";
    return before + event(chunk({{"text", std::move(text)}}, token, answer));
  }

  std::string closing(const Reply& reply, const Answer& answer) override {
    const std::string before = scored_echo(reply.prompt_log_probs, reply.prompt_top_logprobs, answer);
    return before + OpenAiWire::closing(reply, answer);
  }

  Json whole(const Reply& reply, const Answer& answer) override {
    Json json = OpenAiWire::whole(reply, answer);
    if (scored_prompt_.empty()) return json;
    Json& of_reply = json["choices"][0]["logprobs"];
    Json all = prompt_entries(reply.prompt_log_probs, reply.prompt_top_logprobs);
    for (const char* key : kEntryKeys) {
      for (Json& entry : of_reply[key]) all[key].push_back(std::move(entry));
    }
    of_reply = std::move(all);
    return json;
  }

 private:
  using Alternatives = std::span<const std::vector<TokenLogProb>>;

  static constexpr const char* kEntryKeys[] = {"tokens", "token_logprobs", "top_logprobs", "text_offset"};

  Json whole_content(const Answer& answer) const override { return {{"text", echo_ + answer.content}}; }
  Json no_content() const override { return {{"text", ""}}; }

  Json log_probs_json(std::span<const ScoredToken> tokens) override {
    Json json = no_entries();
    for (const ScoredToken& scored : tokens) {
      add_entry(json, scored, characters_);
      characters_ += count_characters(tokenizer().piece(scored.chosen.token));
    }
    return json;
  }

  // A scored stream's first event, once: the scores come with the first token, or else with the reply.
  std::string scored_echo(std::span<const float> log_probs, Alternatives alternatives, const Answer& answer) {
    if (scored_prompt_.empty() || std::exchange(has_sent_scores_, true)) return {};
    Json first = chunk({{"text", echo_}}, nullptr, answer);
    first["choices"][0]["logprobs"] = prompt_entries(log_probs, alternatives);
    return event(first);
  }

  Json prompt_entries(std::span<const float> log_probs, Alternatives alternatives) const {
    const std::vector<int64_t> offsets = offsets_in(echo_, scored_prompt_, tokenizer());
    Json json = no_entries();
    add_entry(json, {{scored_prompt_[0], 0}}, 0);
    json["token_logprobs"][0] = json["top_logprobs"][0] = nullptr;  // nothing predicts the first token
    for (size_t i = 0; i < log_probs.size(); ++i) {
      ScoredToken scored{{scored_prompt_[i + 1], log_probs[i]}};
      if (i < alternatives.size()) scored.alternatives = alternatives[i];
      add_entry(json, scored, offsets[i + 1]);
    }
    return json;
  }

  static Json no_entries() {
    Json json = Json::object();
    for (const char* key : kEntryKeys) json[key] = Json::array();
    return json;
  }

  // Of tokens that are spelled alike the likeliest stays, so that the largest value is always the greedy token's.
  void add_entry(Json& json, const ScoredToken& scored, int64_t offset) const {
    json["tokens"].push_back(spelling(tokenizer().piece(scored.chosen.token)));
    json["token_logprobs"].push_back(finite(scored.chosen.log_prob));
    json["text_offset"].push_back(offset);
    Json& best = json["top_logprobs"].emplace_back(Json::object());
    const auto add = [&](TokenLogProb each) {
      if (Json& value = best[spelling(tokenizer().piece(each.token))]; value.is_null()) value = finite(each.log_prob);
    };
    for (const TokenLogProb& each : scored.alternatives) add(each);
    add(scored.chosen);
  }

  const std::string echo_;
  std::vector<Token> scored_prompt_;  // empty unless the prompt's log-probabilities are asked for
  bool has_sent_scores_ = false;
  int64_t characters_;
};

Call text_completion_call(const Visit& visit, const Field& prompt, bool echoes) {
  const Field& body = visit.body;
  Call call = completion_call(visit, read_raw_prompt(visit, prompt), {.choices = true, .echo = true});
  if (const Field count = body["logprobs"]; count && count.json() != false) {
    OpenAiWire::ask_for_log_probs(count.json() == true ? body["top_logprobs"] : count, call.request);
  } else if (body["n_probs"].count().value_or(0) != 0) {
    OpenAiWire::ask_for_log_probs(body["n_probs"], call.request);
  }
  call.request.prompt_log_probs = echoes && call.request.log_probs;
  return call;
}

// They are written on the engine's thread, and all other replies wait for that.
void expect_few_prompt_scores(const Field& echo, std::span<const Call> calls) {
  constexpr size_t kMaxInAll = 1'000'000;
  size_t count = 0;
  for (const Call& call : calls)
    count += call.request.prompt_log_probs ? call.request.prompt.size() * (1 + call.request.top_logprobs) : 0;
  if (count > kMaxInAll)
    echo.refuse(
        fmt::format("may give {} log-probabilities, not {}: ask for fewer prompts or alternatives", kMaxInAll, count));
}

}  // namespace

std::unique_ptr<Wire> text_wire(std::shared_ptr<OpenAiResponse> response, const Call& call, std::string echo) {
  return std::make_unique<TextWire>(std::move(response), call, std::move(echo));
}

void completions(const Visit& visit) {
  const Served& served = visit.served;
  const bool echoes = visit.body["echo"].boolean().value_or(false);
  const std::vector<Field> prompts = split_prompts(visit.body["prompt"]);
  std::vector<Call> calls = calls_for_choices(
      visit, prompts.size(), [&](size_t prompt) { return text_completion_call(visit, prompts[prompt], echoes); });
  expect_few_prompt_scores(visit.body["echo"], calls);
  const auto response =
      std::make_shared<OpenAiResponse>(served.tokenizer, served.settings.name, visit.body, calls.size());
  answer(visit, std::move(calls), [&](const Call& call) {
    if (!echoes) return text_wire(response, call);
    const Field& prompt = prompts[call.index * prompts.size() / response->choices];
    return text_wire(
        response, call,
        prompt.json().is_string() ? prompt.text() : utf8::repair(served.tokenizer.decode(call.request.prompt)));
  });
}

}  // namespace hunch::server

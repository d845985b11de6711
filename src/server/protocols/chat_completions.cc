#include <utility>

#include "server/choices.h"
#include "server/common_fields.h"
#include "server/protocols/openai_chat.h"
#include "server/protocols/openai_wire.h"
#include "server/routes.h"

namespace hunch::server {
namespace {

void append_text(Json& text, const std::string& more) {
  if (text.is_null()) text = "";
  text.get_ref<std::string&>() += more;
}

Json call_json(const ToolCall& call, std::string_view arguments) {
  return {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", arguments}}}};
}

// Only a call's first entry has its id and name, since clients join every string that they get twice.
Json delta_json(std::span<const ReplyDelta> deltas, const Answer& answer) {
  Json json = Json::object();
  for (const ReplyDelta& delta : deltas) {
    if (delta.kind == ReplyDelta::Kind::content || delta.kind == ReplyDelta::Kind::reasoning) {
      append_text(json[delta.kind == ReplyDelta::Kind::content ? "content" : "reasoning_content"], delta.text);
      continue;
    }
    Json& calls = json["tool_calls"];
    if (calls.empty() || calls.back()["index"] != delta.call) calls.push_back(Json{{"index", delta.call}});
    if (delta.kind == ReplyDelta::Kind::call) {
      calls.back().update(call_json(answer.calls[delta.call], ""));
    } else {
      append_text(calls.back()["function"]["arguments"], delta.text);
    }
  }
  return json;
}

class ChatWire final : public OpenAiWire {
 public:
  ChatWire(std::shared_ptr<OpenAiResponse> response, const Call& call)
      : OpenAiWire(std::move(response), call, {"chatcmpl-", "chat.completion", "chat.completion.chunk"}),
        shows_drafts_(call.wants_trees) {}

  std::string opening(const Answer& empty) override {
    return event(chunk({{"delta", {{"role", "assistant"}, {"content", ""}}}}, nullptr, empty));
  }

  std::string tree(std::span<const DraftNode> nodes) override {
    tree_ = Json::array();
    for (const DraftNode& node : nodes) {
      tree_.push_back({{"text", tokenizer().piece(node.token)},
                       {"parent", node.parent},
                       {"drafter", node.drafter},
                       {"accepted", node.is_accepted},
                       {"chance", node.chance}});
    }
    return {};
  }

  std::string update(std::span<const ReplyDelta> deltas, const TokenEvent* token, const Answer& answer) override {
    if (deltas.empty() && !shows_drafts_ && !is_scored(token->token)) return {};
    Json json = chunk({{"delta", delta_json(deltas, answer)}}, token, answer);
    if (shows_drafts_ && token != nullptr) {
      json["hunch"]["drafter"] = token->drafter;
      if (!tree_.is_null()) json["hunch"]["tree"] = std::exchange(tree_, nullptr);
    }
    return event(json);
  }

 private:
  Json whole_content(const Answer& answer) const override {
    Json message = {{"role", "assistant"}, {"content", answer.content}};
    if (answer.content.empty() && !answer.calls.empty()) message["content"] = nullptr;
    if (!answer.reasoning.empty()) message["reasoning_content"] = answer.reasoning;
    for (const ToolCall& call : answer.calls) message["tool_calls"].push_back(call_json(call, call.arguments));
    return {{"message", std::move(message)}};
  }

  Json no_content() const override { return {{"delta", Json::object()}}; }

  Json log_probs_json(std::span<const ScoredToken> tokens) override {
    Json entries = Json::array();
    for (const auto& [chosen, alternatives] : tokens) {
      Json& others = entries.emplace_back(entry(chosen))["top_logprobs"] = Json::array();
      for (const TokenLogProb& other : alternatives) others.push_back(entry(other));
    }
    return {{"content", std::move(entries)}};
  }

  Json entry(TokenLogProb scored) const {
    const std::string_view piece = tokenizer().piece(scored.token);
    return {{"id", scored.token},
            {"token", piece},
            {"bytes", std::vector<uint8_t>(piece.begin(), piece.end())},
            {"logprob", finite(scored.log_prob)}};
  }

  const bool shows_drafts_;
  Json tree_;  // waits for the first token that it gave
};

Call chat_completion_call(const Visit& visit) {
  const Field& body = visit.body;
  Call call = chat_call(visit, read_openai_chat(body), {.choices = true});
  call.wants_trees = body["show_drafts"].boolean().value_or(false);
  if (body["logprobs"].boolean().value_or(false)) {
    OpenAiWire::ask_for_log_probs(body["top_logprobs"], call.request);
  } else if (body["top_logprobs"].count().value_or(0) != 0) {
    body["top_logprobs"].refuse("needs 'logprobs' to be true");
  } else if (body["n_probs"].count().value_or(0) != 0) {
    OpenAiWire::ask_for_log_probs(body["n_probs"], call.request);
  }
  return call;
}

}  // namespace

std::unique_ptr<Wire> chat_wire(std::shared_ptr<OpenAiResponse> response, const Call& call) {
  return std::make_unique<ChatWire>(std::move(response), call);
}

void chat_completions(const Visit& visit) {
  std::vector<Call> calls = calls_for_choices(visit, 1, [&](size_t /*prompt*/) { return chat_completion_call(visit); });
  const Served& served = visit.served;
  const auto response =
      std::make_shared<OpenAiResponse>(served.tokenizer, served.settings.name, visit.body, calls.size());
  answer(visit, std::move(calls), [&](const Call& call) { return chat_wire(response, call); });
}

}  // namespace hunch::server

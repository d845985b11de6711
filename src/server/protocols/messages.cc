// Anthropic's Messages API.

#include <fmt/core.h>

#include "server/common_fields.h"
#include "server/protocols/anthropic_chat.h"
#include "server/protocols/messages_wire.h"
#include "server/routes.h"

namespace hunch::server {
namespace {

// The usual refusal, led by Anthropic's wording, at which Claude Code compacts the conversation.
HttpResponse overflow_response(int prompt_tokens, int context) {
  const Refusal refusal(Refusal::Overflow{prompt_tokens, context});
  HttpResponse response = refusal.response();
  Json body = read_json(response.body);
  body["error"]["message"] =
      fmt::format("prompt is too long: {} tokens > {} maximum; {}", prompt_tokens, context - 1, refusal.what());
  response.body = write_json(body);
  return response;
}

}  // namespace

void messages(const Visit& visit) try {
  Call call = chat_call(visit, read_anthropic_chat(visit.body));
  const int prompt_tokens = static_cast<int>(call.request.prompt.size());
  if (const int context = visit.served.generator.context(); prompt_tokens >= context)
    throw Refusal(Refusal::Overflow{prompt_tokens, context});
  std::unique_ptr<Wire> wire = messages_wire(visit.served.settings.name, call.request.max_tokens);
  answer(visit, std::move(call), std::move(wire));
} catch (const Refusal& refusal) {
  const std::optional<Refusal::Overflow>& overflow = refusal.overflow();
  if (!overflow) throw;
  visit.exchange->respond(overflow_response(overflow->prompt_tokens, overflow->context));
}

void count_tokens(const Visit& visit) try {
  respond(visit, {{"input_tokens", prepare_chat(visit, read_anthropic_chat(visit.body)).request.prompt.size()}});
} catch (const Refusal& refusal) {
  const std::optional<Refusal::Overflow>& overflow = refusal.overflow();
  if (!overflow) throw;
  respond(visit, {{"input_tokens", overflow->prompt_tokens}});
}

}  // namespace hunch::server

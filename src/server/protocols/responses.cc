// OpenAI's Responses API, without its stored state.

#include "server/common_fields.h"
#include "server/http/syntax.h"
#include "server/protocols/responses_chat.h"
#include "server/protocols/responses_wire.h"
#include "server/routes.h"

namespace hunch::server {

void responses(const Visit& visit) {
  const Field& body = visit.body;
  Toolbox tools;
  Call call = chat_call(visit, read_responses_chat(body, tools));
  std::unique_ptr<Wire> wire = responses_wire(visit.served.settings.name, body, std::move(tools));
  // Codex drops old turns only if it hears of an overflow in the stream. After a 400 it is stuck.
  const Refusal::Overflow size{static_cast<int>(call.request.prompt.size()), visit.served.generator.context()};
  Exchange& exchange = *visit.exchange;
  const bool is_codex = lower_case(exchange.request().header("originator")).starts_with("codex");
  if (call.streams && size.prompt_tokens >= size.context && is_codex) {
    exchange.start_stream(wire->ping());
    exchange.send(wire->opening({}));
    exchange.send(wire->failure(Refusal(size)));
    return exchange.end_stream();
  }
  answer(visit, std::move(call), std::move(wire));
}

}  // namespace hunch::server

#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/fields.h"
#include "server/http/exchange.h"
#include "server/pool/catalog.h"
#include "server/refusal.h"

namespace hunch::server {

// One request that has passed the guard. It lasts until its route returns.
struct Visit {
  const Served& served;
  std::shared_ptr<Exchange> exchange;
  std::string tenant;
  Field body;  // an object; empty for a GET
  Lease lease;
  std::shared_ptr<FurtherPlaces> further_places;
};

// What every protocol is translated to.
struct Call {
  Request request;
  std::unique_ptr<ReplyParser> parser;  // without one, all text is content
  bool streams = false;
  bool wants_trees = false;
  int index = 0;                // among the choices of its request
  bool repeats_prompt = false;  // of the choice before it
};

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // JSON text
};

// What the deltas so far add up to.
struct Answer {
  int prompt_tokens = 0;
  std::string content;
  std::string reasoning;
  std::vector<ToolCall> calls;
  int context = 0;           // the server's, in tokens
  int reasoning_tokens = 0;  // up to the last token that released some reasoning

  // `tokens` counts those of the reply so far.
  void add(std::span<const ReplyDelta> deltas, int tokens);
};

// One protocol's way to write one reply. The streaming calls return bytes for the client, which may be none. For an
// unstreamed reply, only `is_done`, `whole` and `join` are called.
class Wire {
 public:
  virtual ~Wire() = default;

  virtual std::string ping() const { return ": ping\n\n"; }
  virtual std::string opening(const Answer& /*empty*/) { return {}; }
  virtual std::string tree(std::span<const DraftNode> /*nodes*/) { return {}; }
  // For each token, with `answer` already updated. Then once more without a token, if the end released some deltas.
  virtual std::string update(std::span<const ReplyDelta> deltas, const TokenEvent* token, const Answer& answer) = 0;
  virtual std::string closing(const Reply& reply, const Answer& answer) = 0;
  virtual std::string failure(const Refusal& refusal);

  virtual Json whole(const Reply& reply, const Answer& answer) = 0;
  // The body, from the `whole` of each of several choices. Only the wire of the last to finish is asked.
  virtual Json join(Json wholes) { return wholes; }

  // Asked after each token. True cancels the request: no more updates come, and `answer` stays as it is.
  virtual bool is_done(const TokenEvent& /*token*/, const Answer& /*answer*/) { return false; }
};

// Submits the call for the visit's tenant and returns. The reply, or the error, then goes to the client through `wire`.
// Throws if the call is refused before anything is sent.
void answer(const Visit& visit, Call call, std::unique_ptr<Wire> wire);
// The same for the choices of one request, in the order of their `index`. If one fails, the others are cancelled.
void answer(const Visit& visit, std::vector<Call> calls,
            const std::function<std::unique_ptr<Wire>(const Call& call)>& wire_for);

// Answers with status 200.
void respond(const Visit& visit, const Json& body);

// "data: ...\n\n", after an "event:" line if there is a name.
std::string event(const Json& data, std::string_view name = {});
// The prefix, and then 24 random letters and digits.
std::string fresh_id(std::string_view prefix);
int64_t unix_seconds();

}  // namespace hunch::server

#include <algorithm>

#include "base/error.h"
#include "cli/line_editor.h"
#include "cli/responder.h"
#include "cli/terminal.h"

namespace hunch::cli {
namespace {

// Drops the oldest turns until the reply has room. Dropping makes the cache useless, so it then frees half of the
// context, and the next several turns are quick again.
std::vector<Token> fit_context(const Responder& responder, std::vector<Message>& messages) {
  const int context = responder.context();
  const int reply_room = std::min(responder.command().max_tokens.value_or(1024), context / 4);
  std::vector<Token> prompt = responder.encode(messages);
  if (prompt.size() + std::max(reply_room, 1) <= context) return prompt;

  int dropped = 0;
  for (int enough = static_cast<int>(messages.size() / 2); dropped < enough;) {  // the fewest, by bisection
    const int turns = (dropped + enough) / 2;
    const std::vector<Message> rest(messages.begin() + 2 * turns, messages.end());
    responder.encode(rest).size() > context / 2 ? dropped = turns + 1 : enough = turns;
  }
  messages.erase(messages.begin(), messages.begin() + 2 * dropped);
  prompt = responder.encode(messages);
  if (dropped > 0 && prompt.size() < context) {
    print_notice(fmt::format("[The context of {} tokens is full: dropped the oldest {}]", context,
                             dropped == 1 ? "turn" : fmt::format("{} turns", dropped)));
  }
  return prompt;
}

}  // namespace

void chat(Responder& responder) {
  responder.engine();
  print_notice("Ctrl-C stops a reply and Ctrl-D ends the chat. End a line with \\ to go on in the next.");
  LineEditor editor;
  std::vector<Message> history;
  while (true) {
    const std::optional<std::string> line = editor.read();
    if (!line) return;
    if (line->find_first_not_of(" \t\n") == std::string::npos) continue;

    std::vector<Message> messages = history;  // a message that fails leaves the history as it was
    messages.push_back({"user", *line});
    try {
      const Exchange exchange = responder.answer(fit_context(responder, messages));
      if (responder.command().json) print_text(to_json({&exchange, 1}, responder.command().top_logprobs > 0));
      messages.push_back({"assistant", exchange.reply.text});
      history = std::move(messages);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::context_overflow) throw;
      print_error(error.what());
    }
  }
}

}  // namespace hunch::cli

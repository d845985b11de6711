#include <algorithm>

#include "base/error.h"
#include "cli/commands/responder.h"
#include "cli/terminal/line_editor.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {
namespace {

// Drops the oldest turns until the reply has room. Dropping makes the cache useless, so it then frees half of the
// context, and the next several turns are quick again.
void fit_context(const Responder& responder, std::vector<Message>& messages) {
  const int context = responder.context();
  const int reply_room = std::min(responder.max_tokens().value_or(1024), context / 4);
  const auto tokens_without = [&](int turns) {
    return responder.prepare(RequestBody(std::span(messages).subspan(2 * turns))).request.prompt.size();
  };
  if (tokens_without(0) + std::max(reply_room, 1) <= context) return;

  int dropped = 0;
  for (int enough = static_cast<int>(messages.size() / 2); dropped < enough;) {  // the fewest, by bisection
    const int turns = (dropped + enough) / 2;
    tokens_without(turns) > context / 2 ? dropped = turns + 1 : enough = turns;
  }
  messages.erase(messages.begin(), messages.begin() + 2 * dropped);
  if (dropped > 0 && tokens_without(0) < context) {
    print_notice(fmt::format("[The context of {} tokens is full: dropped the oldest {}]", context,
                             dropped == 1 ? "turn" : fmt::format("{} turns", dropped)));
  }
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
      fit_context(responder, messages);
      const Exchange exchange = responder.answer(RequestBody(messages));
      if (responder.command().json) print_text(to_json({&exchange, 1}));
      messages.push_back({"assistant", exchange.reply.text});
      history = std::move(messages);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::context_overflow) throw;
      print_error(error.what());
    }
  }
}

}  // namespace hunch::cli

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "cli/commands/commands.h"
#include "cli/commands/responder.h"
#include "cli/prompts.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {
namespace {

// Does not wait, since a script may leave an idle pipe on standard input.
bool is_text_waiting() {
  int bytes = 0;
  return isatty(STDIN_FILENO) == 0 && ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 && bytes > 0;
}

std::vector<Prompt> read_prompts(const RunCommand& command) {
  if (command.file && is_json_lines(*command.file)) {
    if (command.json) return read_prompt_lines(*command.file);
    print_notice("The whole file is one prompt. To answer each of its lines, add --json.");
  }
  if (command.prompt && is_text_waiting())
    print_notice("Standard input is ignored, since there is a prompt. To read it, use -f -.");
  std::string text = command.prompt ? *command.prompt : read_prompt_text(command.file.value_or("-"));
  if (text.empty()) fail(ErrorKind::invalid_argument, "the prompt is empty");
  if (utf8::repair(text) != text) fail(ErrorKind::invalid_argument, "the prompt is not UTF-8 text");
  return {Prompt{.turns = {std::move(text)}}};
}

// Returns false if the user interrupted.
bool answer(Responder& responder, const Prompt& prompt) {
  RequestBody body(prompt.body);
  std::vector<Exchange> exchanges;
  const auto is_interrupted = [&] {
    return !exchanges.empty() && exchanges.back().reply.finish_reason == FinishReason::cancelled;
  };
  for (size_t turn = 0; turn < std::max<size_t>(prompt.turns.size(), 1) && !is_interrupted(); ++turn) {
    if (turn > 0) body.add({"assistant", exchanges.back().reply.text});
    if (turn < prompt.turns.size()) body.add({"user", prompt.turns[turn]});
    exchanges.push_back(responder.answer(body));
  }
  if (responder.command().json) print_text(to_json(exchanges));
  return !is_interrupted();
}

}  // namespace

int execute(const RunCommand& command) {
  if (!command.prompt && !command.file && isatty(STDIN_FILENO) != 0) {
    Responder responder(command);
    chat(responder);
    responder.finish();
    return 0;
  }
  const std::vector<Prompt> prompts = read_prompts(command);  // before a download that a bad file would waste
  Responder responder(command);
  const bool is_complete = std::all_of(prompts.begin(), prompts.end(), [&](const Prompt& prompt) {
    try {
      return answer(responder, prompt);
    } catch (const Error& error) {
      if (prompt.origin.empty()) throw;
      fail(error.kind(), "{}: {}", prompt.origin, error.what());
    }
  });
  responder.finish(/*is_in_a_hurry=*/!is_complete);
  return is_complete ? 0 : kInterruptedExit;
}

}  // namespace hunch::cli

#include "base/error.h"
#include "base/os/conventions.h"
#include "base/os/files.h"
#include "base/os/terminal.h"
#include "base/utf8.h"
#include "cli/batch_file.h"
#include "cli/commands/commands.h"
#include "cli/commands/responder.h"
#include "cli/model_names.h"
#include "cli/prompts.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {
namespace {

// Settles which of the words is the model, and which the prompt.
RunCommand with_words_placed(RunCommand command) {
  if (command.has_model && command.second_word)
    fail(ErrorKind::invalid_argument, "there is a word too many; put the prompt in quotes");
  if (command.has_model || !command.prompt) return command;
  const std::string word = *command.prompt;
  const bool is_one_word = word.find_first_of(" \t\n") == std::string::npos;
  if (command.second_word || (command.file && is_one_word) || is_plainly_a_model(word)) {
    command.model.name = word;
    command.prompt = command.second_word;
  } else if (const std::string hint = is_one_word ? did_you_mean(word) : ""; !hint.empty()) {
    print_notice(fmt::format("{} names no model, so it is the prompt{}", word, hint));
  }
  return command;
}

// Whether standard input is meant to go with a prompt. A slow writer cannot be told from a pipe that a script has left
// idle, and going on without its text would answer another question. So the wait is only explained.
bool has_piped_input() {
  constexpr int kQuietMilliseconds = 3000;
  const std::optional<FileState> state = os::state_of(os::kStandardInput);
  if (!state) return false;
  // A file that is partly read belongs to a loop such as `while read`.
  if (state->kind == FileState::Kind::regular) return os::position_in(os::kStandardInput) == 0;
  if (state->kind != FileState::Kind::stream) return false;
  if (!os::has_input(os::kStandardInput, kQuietMilliseconds))
    print_notice(fmt::format("Waiting for standard input; if it has none, add <{}", os::kNullDevice));
  return true;
}

// The file or the piped text, and then the argument.
std::string whole_prompt(const RunCommand& command) {
  const bool reads = command.file || !command.prompt || has_piped_input();
  std::string text = reads ? read_prompt_text(command.file.value_or("-")) : "";
  if (command.prompt && !command.prompt->empty()) text += (text.empty() ? "" : "\n\n") + *command.prompt;
  if (text.empty() && !command.prompt && !command.has_model && command.model.name != kDefaultModel)
    fail(ErrorKind::invalid_argument, "the prompt is empty, since {} is taken for the model", command.model.name);
  if (text.empty()) fail(ErrorKind::invalid_argument, "the prompt is empty");
  if (utf8::repair(text) != text) fail(ErrorKind::invalid_argument, "the prompt is not UTF-8 text");
  return text;
}

int run_once(const RunCommand& command, std::span<const ImageFile> images) {
  RequestBody body;
  body.add({"user", whole_prompt(command)}, images);  // before a download that a bad file would waste
  Responder responder(command);
  const Exchange exchange = responder.answer(body);
  if (command.json) print_text(to_json({&exchange, 1}));
  const bool is_interrupted = exchange.reply.finish_reason == FinishReason::cancelled;
  responder.finish(/*is_in_a_hurry=*/is_interrupted);
  return is_interrupted ? kInterruptedExit : 0;
}

}  // namespace

int execute(const RunCommand& command) {
  const RunCommand run = with_words_placed(command);
  if (run.output && run.prompt)
    fail(ErrorKind::invalid_argument, "-o takes its prompts from the file alone; for an instruction, use --system");
  if (run.file && !run.prompt && (run.output || is_json_lines(*run.file) || is_table(*run.file))) {
    if (run.json && !run.images.empty())
      fail(ErrorKind::invalid_argument, "--image goes with one prompt; in a file of many, each line holds its own");
    if (run.json || run.output) return run_batch(run, *run.file);
    print_notice("The whole file is one prompt. To answer each of its lines, add --json.");
  }
  std::vector<ImageFile> images(run.images.begin(), run.images.end());
  if (run.prompt || run.file || !os::is_terminal(os::kStandardInput)) return run_once(run, images);
  Responder responder(run);
  chat(responder, std::move(images));
  responder.finish();
  return 0;
}

}  // namespace hunch::cli

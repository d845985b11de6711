#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/os/conventions.h"
#include "cli/commands/responder.h"
#include "cli/environment.h"
#include "cli/terminal/line_editor.h"
#include "cli/terminal/terminal.h"
#include "cli/words.h"

namespace hunch::cli {
namespace {

struct ChatMessage {
  Message message;
  std::vector<ImageFile> images;
};

struct ChatState {
  std::vector<ChatMessage> history;
  std::vector<ImageFile> images;  // for the next message
};

RequestBody body_of(std::span<const ChatMessage> messages) {
  RequestBody body;
  for (const auto& [message, images] : messages) body.add(message, images);
  return body;
}

// Drops the oldest turns until the reply has room. Dropping makes the cache useless, so it then frees half of the
// context, and the next several turns are quick again.
void fit_context(const Responder& responder, std::vector<ChatMessage>& messages) {
  const int context = responder.context();
  const int reply_room = std::min(responder.max_tokens().value_or(1024), context / 4);
  const auto tokens_without = [&](int turns) {
    return responder.prompt_tokens(body_of(std::span(messages).subspan(2 * turns)));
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

constexpr const char* kChatHelp[] = {
    "/clear          Forget the conversation",
    "/image FILE     Show the model a picture with the next message",
    "/system TEXT    Set the system message; alone, show it; /system default goes back to the model's",
    "/think on|off   Reason before each answer, or do not",
    "/bye            End the chat, as Ctrl-D does",
    R"(For several lines, paste them, put them between two """, or end each with \.)",
    "To send a message that looks like a command, start it with a space. Ctrl-C stops a reply.",
};

// A message may start with a path, or with a model's own switch such as /no_think.
bool is_chat_command(std::string_view word) {
  return word.size() > 1 && word[0] == '/' &&
         word.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == std::string_view::npos;
}

void change_system(Responder& responder, const std::string& text) {
  if (!text.empty()) responder.set_system(text == "default" ? std::nullopt : std::optional(text));
  const std::optional<std::string>& system = responder.system();
  print_notice(system ? "The system message is: " + *system : "The system message is the model's own");
}

void change_thinking(Responder& responder, const std::string& choice) {
  if (!choice.empty() && !has_word("on off", choice)) return print_error("/think takes on or off");
  responder.set_thinking(choice != "off");
  print_notice(choice == "off" ? "Thinking is off" : "Thinking is on, if the model can think");
}

// A terminal quotes or escapes the path of a file that is dropped on it.
std::string typed_path(std::string text) {
  if (std::error_code ignored; std::filesystem::exists(text, ignored)) return text;
  if (text.size() > 1 && text.front() == text.back() && (text[0] == '\'' || text[0] == '"')) {
    text = text.substr(1, text.size() - 2);
  } else if (!os::is_separator('\\')) {
    for (size_t at = 0; (at = text.find('\\', at)) != std::string::npos; ++at) text.erase(at, 1);
  }
  return text.starts_with("~/") ? variable(os::kHomeVariable).value_or("~") + text.substr(1) : text;
}

void attach_image(const Responder& responder, const std::string& typed, std::vector<ImageFile>& images) try {
  if (typed.empty()) return print_error("/image takes a file");
  const ChatMessage trial{{"user", ""}, {ImageFile(typed_path(typed))}};
  responder.prepare(body_of({&trial, 1}));  // so that a faulty file is reported before the question is typed
  images.push_back(trial.images[0]);
  print_notice(fmt::format("{} goes with the next message", images.back().path));
} catch (const Error& error) {
  print_error(error.what());
}

void obey_chat_command(const std::string& name, const std::string& rest, Responder& responder, ChatState& state) {
  if (has_word("/help /?", name)) {
    std::ranges::for_each(kChatHelp, print_notice);
  } else if (name == "/clear") {
    state = {};
    print_notice("The conversation is forgotten");
  } else if (!has_word("/image /system /think", name)) {
    print_error(fmt::format("there is no command {}; see /help", name));
  } else if (responder.command().raw) {
    print_error(fmt::format("{} needs the chat template, which --raw skips", name));
  } else if (name == "/image") {
    attach_image(responder, rest, state.images);
  } else if (name == "/system") {
    change_system(responder, rest);
  } else {
    change_thinking(responder, rest);
  }
}

}  // namespace

void chat(Responder& responder, std::vector<ImageFile> images) {
  if (const ChatMessage first{{"user", ""}, images}; !images.empty()) responder.prepare(body_of({&first, 1}));
  responder.engine();
  print_notice("Ctrl-C stops a reply and Ctrl-D ends the chat. /help lists the commands.");
  LineEditor editor;
  ChatState state{.images = std::move(images)};
  while (true) {
    const std::optional<std::string> line = editor.read();
    if (!line) return;
    if (line->find_first_not_of(" \t\n") == std::string::npos) continue;
    if (const std::string word = line->substr(0, line->find_first_of(" \t\n")); is_chat_command(word)) {
      if (has_word("/bye /exit /quit", word)) return;
      obey_chat_command(word, std::string(trimmed(std::string_view(*line).substr(word.size()))), responder, state);
      continue;
    }

    std::vector<ChatMessage> messages = state.history;  // a message that fails leaves the history as it was
    messages.push_back({{"user", *line}, std::exchange(state.images, {})});
    try {
      fit_context(responder, messages);
      const Exchange exchange = responder.answer(body_of(messages));
      if (responder.command().json) print_text(to_json({&exchange, 1}));
      messages.push_back({{"assistant", exchange.text}});
      state.history = std::move(messages);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::context_overflow && messages.back().images.empty()) throw;
      print_error(error.what());
    }
  }
}

}  // namespace hunch::cli

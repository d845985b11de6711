// A request may come as bare ids, so the conversation is read back from them. A misreading costs only drafts.

#include "runtime/draft_transcript.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "hunch/chat.h"
#include "runtime/message_json.h"
#include "runtime/model_parts.h"
#include "runtime/token_table.h"

namespace hunch {
namespace {

// Long messages are cut to these sizes. A small model makes little use of distant text, and the drafters that copy from
// the context see all of it anyway.
constexpr size_t kLongestSystemBytes = 200;
constexpr size_t kOpeningBytes = 300;  // of a long message, where the task often stands
constexpr size_t kClosingBytes = 1500;
// Old turns are dropped this many at a time, so that the draft model's KV cache stays valid in between.
constexpr size_t kTurnsAStep = 8;

struct RoleName {
  std::string_view name;
  std::string_view role;  // empty if the name marks a part of a turn, and no new turn
};

// The names as they appear in a marker token, such as "<|user|>" and "[INST]", or alone on the line after one.
constexpr std::array kRoleNames = {RoleName{"user", "user"},
                                   RoleName{"human", "user"},
                                   RoleName{"[inst]", "user"},
                                   RoleName{"tool", "user"},
                                   RoleName{"ipython", "user"},
                                   RoleName{"observation", "user"},
                                   RoleName{"assistant", "assistant"},
                                   RoleName{"model", "assistant"},
                                   RoleName{"chatbot", "assistant"},
                                   RoleName{"[/inst]", "assistant"},
                                   RoleName{"system", "system"},
                                   RoleName{"developer", "system"},
                                   RoleName{"analysis", ""},
                                   RoleName{"commentary", ""},
                                   RoleName{"final", ""},
                                   RoleName{"thought", ""}};

// Some vocabularies have tags such as "<think>" as ordinary text.
bool is_marker(const text::Tokenizer& tokenizer, Token token) {
  const std::string_view spelling = tokenizer.text(token);
  return text::is_control(tokenizer.type(token)) ||
         (tokenizer.type(token) == text::TokenType::user_defined && spelling.size() > 2 &&
          (spelling.starts_with('<') || spelling.starts_with('[')));
}

std::string_view role_in_marker(std::string_view marker) {
  std::string lower(marker);
  for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | 0x20) : letter;
  for (const auto& [name, role] : kRoleNames) {
    // "<tool_call>" opens no turn, and "[/SYSTEM_PROMPT]" closes one.
    const size_t at = lower.find(name);
    if (name != "tool" && at != std::string::npos && (at == 0 || lower[at - 1] != '/')) return role;
  }
  return {};
}

void trim_start(std::string& text) { text.erase(0, text.find_first_not_of(" \n\t\r")); }

void shorten(std::string& text) {
  if (text.size() > kOpeningBytes + kClosingBytes)
    text.replace(kOpeningBytes, text.size() - kOpeningBytes - kClosingBytes, "\n...\n");
}

// `turns` end with the assistant's.
std::vector<Message> history_for_drafter(std::vector<Message> turns) {
  turns.pop_back();
  std::erase_if(turns, [&](const Message& turn) {
    return turn.role == "system" && (&turn != turns.data() || turn.content.size() > kLongestSystemBytes);
  });
  if (turns.size() > 2 * kTurnsAStep)
    turns.erase(turns.begin(), turns.begin() + static_cast<ptrdiff_t>((turns.size() / kTurnsAStep - 1) * kTurnsAStep));
  for (Message& turn : turns) {
    turn.content.erase(turn.content.find_last_not_of(" \n\t\r") + 1);
    shorten(turn.content);
  }
  return turns;
}

ByteDrafter::Transcript transcribe(const Model& target, const Model& draft, const ChatFormat& format,
                                   std::span<const Token> context) {
  if (std::vector<Message> turns = turns_in(target, context); turns.size() > 1 && turns.back().role == "assistant") {
    std::string reply = std::move(turns.back().content);
    shorten(reply);
    try {
      Chat chat{.messages_json = json_text(messages_json(history_for_drafter(std::move(turns)))),
                .continue_final_message = false};
      std::vector<Token> tokens = format.prepare(chat).request.prompt;
      if (!tokens.empty()) return {std::move(tokens), std::move(reply)};
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): if the template refuses the chat, use raw text
    }
  }
  const text::Tokenizer& theirs = target.parts().tokenizer;
  const text::Tokenizer& own = draft.parts().tokenizer;
  ByteDrafter::Transcript raw{{own.added_bos().value_or(own.token_for(text::Role::eos).value_or(0))}};
  for (const Token token : context.last(std::min<size_t>(context.size(), ModelDrafter::kMaxHeld)))
    raw.text += is_marker(theirs, token) ? "" : theirs.piece(token);
  return raw;
}

}  // namespace

std::vector<Message> turns_in(const Model& model, std::span<const Token> tokens) {
  const text::Tokenizer& tokenizer = model.parts().tokenizer;
  std::vector<Message> turns;
  for (size_t at = 0; at < tokens.size();) {
    const bool has_marker = is_marker(tokenizer, tokens[at]);
    std::string_view role = has_marker ? role_in_marker(tokenizer.text(tokens[at++])) : "";
    std::string text;
    while (at < tokens.size() && !is_marker(tokenizer, tokens[at])) text += tokenizer.piece(tokens[at++]);

    const auto named =
        std::ranges::find(kRoleNames, std::string_view(text).substr(0, text.find('\n')), &RoleName::name);
    if (has_marker && role.empty() && named != kRoleNames.end()) {
      role = named->role;
      text.erase(0, named->name.size());
    }
    if (!role.empty() && (turns.empty() || turns.back().role != role)) turns.push_back({std::string(role), ""});
    if (turns.empty()) continue;
    if (turns.back().content.empty()) trim_start(text);
    turns.back().content += text;
  }
  return turns;
}

ByteDrafter::Vocabularies vocabularies_of(const Model& target, const Model& draft) {
  const auto without_markers = [](const Model& model) {
    TokenTable table = token_table_of(model);
    table.piece = [model](Token token) {
      const text::Tokenizer& tokenizer = model.parts().tokenizer;
      return is_marker(tokenizer, token) ? std::string_view() : tokenizer.piece(token);
    };
    return table;
  };
  return {without_markers(target), without_markers(draft),
          [target, draft, format = ChatFormat(draft)](std::span<const Token> context) {
            return transcribe(target, draft, format, context);
          }};
}

}  // namespace hunch

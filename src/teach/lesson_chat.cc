#include "teach/lesson_chat.h"

#include "base/error.h"
#include "base/json_reader.h"
#include "runtime/message_json.h"
#include "text/jinja/limits.h"

namespace hunch {
namespace {

// A data set's own answer is not the model's.
bool drops_last_answers(const Lesson& lesson) {
  return lesson.turns.empty() && !(lesson.details && lesson.details->chat.continue_final_message == true);
}

OrderedJson parse_lesson_messages(std::string_view json) {
  auto messages =
      parse_json_or_null<OrderedJson>(json, {.max_depth = text::jinja::kMaxNesting, .repairs_surrogates = true});
  if (!messages.is_array())
    fail(ErrorKind::invalid_argument, "messages must be a JSON array of at most {} levels", text::jinja::kMaxNesting);
  return messages;
}

}  // namespace

Chat lesson_chat(const Lesson& lesson, std::span<const Message> more) {
  Chat chat = lesson.details ? lesson.details->chat : Chat();
  OrderedJson messages = !lesson.details              ? messages_json(lesson.messages)
                         : chat.messages_json.empty() ? OrderedJson::array()
                                                      : parse_lesson_messages(chat.messages_json);
  const auto is_answer = [](const OrderedJson& message) {
    return message.contains("role") && message["role"] == "assistant";
  };
  while (drops_last_answers(lesson) && !messages.empty() && is_answer(messages.back()))
    messages.erase(messages.size() - 1);
  for (const Message& message : more) messages.push_back(message_json(message));
  chat.messages_json = json_text(messages);
  chat.now = std::tm{.tm_mday = 1, .tm_year = 126, .tm_wday = 4};  // 1 January 2026
  return chat;
}

std::vector<Message> lesson_texts(const Lesson& lesson, std::span<const Message> more) {
  std::vector<Message> messages = lesson.messages;
  while (drops_last_answers(lesson) && !messages.empty() && messages.back().role == "assistant") messages.pop_back();
  messages.insert(messages.end(), more.begin(), more.end());
  return messages;
}

void apply_lesson_options(const Lesson& lesson, const TeachOptions& options, Request& request) {
  request.sampling = options.sampling;
  request.max_tokens = options.max_tokens;
  if (lesson.details && lesson.details->adjust) lesson.details->adjust(request);
}

}  // namespace hunch

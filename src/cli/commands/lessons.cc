#include "cli/commands/lessons.h"

#include "base/error.h"
#include "base/media_parts.h"
#include "cli/request_body.h"

namespace hunch::cli {
namespace {

// A string, or the texts of parts, which may hold parts in turn.
void append_text(std::string& text, const server::Json& value) {
  if (value.is_string()) text.append(text.empty() ? "" : "\n").append(value.get_ref<const std::string&>());
  if (value.is_array()) {
    for (const server::Json& part : value) append_text(text, part);
  }
  for (const char* key : {"text", "content"}) {
    if (value.contains(key)) return append_text(text, value[key]);
  }
}

// The roles and texts, which are what a corpus shows of a conversation.
std::vector<Message> texts_of(const server::Json& messages) {
  std::vector<Message> texts;
  for (const server::Json& message : messages) {
    texts.push_back({message["role"].get<std::string>(), ""});
    if (message.contains("content")) append_text(texts.back().content, message["content"]);
  }
  return texts;
}

void add_details(Lesson& lesson, std::string json, const Model& model, const Tokenizer& tokenizer) {
  RequestBody body(json);
  Request trial;
  body.adjust(trial, tokenizer);
  // A body needs a message, but the teacher adds the turns itself.
  if (!lesson.turns.empty()) body.add({"user", ""});
  Chat chat = body.chat();
  server::Json messages = server::read_json(chat.messages_json);
  // To a model that does not see, an image in a tool's result is only a note.
  for_each_image(messages, "messages", false, [&](server::Json& part, const std::string& place, bool is_result) {
    if (!is_result || (model.sees_images() && image_string_in(part) != nullptr))
      fail(ErrorKind::unsupported, "'{:.200}' is not text (image), and `hunch teach` takes no images", place);
    part = {{"type", "image"}};
  });
  if (!lesson.turns.empty()) messages.erase(messages.size() - 1);
  chat.messages_json = server::write_json(messages);
  lesson.messages = texts_of(messages);
  auto adjust = [json = std::move(json), tokenizer](Request& request) { RequestBody(json).adjust(request, tokenizer); };
  lesson.details = std::make_shared<const Lesson::Details>(Lesson::Details{std::move(chat), std::move(adjust)});
}

}  // namespace

std::vector<Lesson> lessons_of(std::vector<Prompt> prompts, const Model& model) {
  const Tokenizer tokenizer(model);
  std::vector<Lesson> lessons;
  lessons.reserve(prompts.size());
  for (Prompt& prompt : prompts) {
    Lesson& lesson = lessons.emplace_back(Lesson{
        .turns = std::move(prompt.turns), .origin = std::move(prompt.origin), .category = std::move(prompt.category)});
    try {
      if (!prompt.body.empty()) add_details(lesson, std::move(prompt.body), model, tokenizer);
    } catch (const Error& error) {
      fail(ErrorKind::bad_file, "{}: {}", lesson.origin, error.what());
    }
  }
  return lessons;
}

}  // namespace hunch::cli

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/fields.h"

// What the readers of the protocols share, to put a request in the shapes of hunch::Chat. They only translate:
// ChatFormat puts the history in order, in the same way for all.
namespace hunch::server {

// A list of messages that is written as it grows, so that the request is not held a second time as values.
class Transcript {
 public:
  void add(const Json& message);
  void add(std::string_view role, Json content);
  void add_result(const Field& call_id, Json content);

  // For Chat::messages_json.
  std::string take() &&;

 private:
  std::string json_;
};

// A message's content, or one part of it. Refuses audio and files by their place in the request. In a tool's
// result they only lose their data. An image of any API becomes an image_part.
Json read_parts(const Field& content, bool is_result = false);
Json read_part(const Field& part, bool is_result = false);
// OpenAI's part for an image, given as a data URL or as Base64. Errors will call it `place`.
Json image_part(Json url, std::string_view place);
// How much of a Transcript's text is the data of such parts.
size_t image_bytes_in(std::string_view messages_json);

// What a tool that another server ran has left in the history, as text: its type, and its JSON without opaque data.
std::string hosted_record(const Field& item);

Json past_call(const std::string& id, const std::string& name, Json arguments);

// With a blank line between the two, if both hold text.
void add_paragraph(std::string& text, std::string_view paragraph);

// Refuses one that is empty or too long. A group's name is repeated in the prompt, with each of its tools.
std::string read_tool_name(const Field& name);
Json function_tool(const std::string& name, const std::string& description, const Field& parameters,
                   std::optional<bool> is_strict);

}  // namespace hunch::server

#pragma once

#include <ctime>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "hunch/types.h"
#include "text/tokenizer/tokenizer.h"

namespace hunch::text {

struct Conversation;

struct Prompt {
  std::string text;
  std::vector<Token> tokens;
};

// A conversation as a client sends it. The JSON texts are untrusted, and an empty one is absent, as is null.
struct ChatRequest {
  std::string_view messages_json;         // OpenAI's array of messages
  std::string_view tools_json;            // an array of definitions
  std::string_view documents_json;        // an array
  std::string_view template_kwargs_json;  // an object of more variables, such as enable_thinking
  bool add_generation_prompt = true;
  // Ends the prompt with the text of the last message, which must be the assistant's. Overrides the flag above.
  bool continue_final_message = false;
  std::optional<std::tm> now;  // the local time if empty
};

// Turns a conversation into the prompt that asks for the next reply, with the model's own Jinja template. Immutable
// and thread-safe. Copies share the parsed template. docs/templates.md gives the rules.
class ChatTemplate {
 public:
  // `source`, if given, replaces the model's templates. Throws if there is no template or it does not parse.
  // `tokenizer` must outlive this object, at the same address; the others need not.
  ChatTemplate(const gguf::Metadata& metadata, const Tokenizer& tokenizer,
               std::optional<std::string_view> source = std::nullopt);

  // These throw for a malformed or empty conversation, an unknown role, or a template that fails or refuses it.
  std::string render(std::span<const Message> messages) const;
  std::string render(const ChatRequest& request) const;
  std::string render(const Conversation& conversation) const;

  // The ids of `render`'s text, except that a marker such as "<|im_end|>" inside the request stays text. The template
  // decides whether there is a BOS; it is never doubled.
  std::vector<Token> encode(std::span<const Message> messages) const;
  std::vector<Token> encode(const ChatRequest& request) const;
  // Both, from one render.
  Prompt write(const Conversation& conversation) const;

 private:
  class Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace hunch::text

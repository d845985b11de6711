#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "hunch/chat.h"
#include "text/chat/reply_plan.h"
#include "text/tokenizer/tokenizer.h"

namespace hunch::text {

struct Prompt {
  std::vector<Token> tokens;
  ReplyPlan plan;  // of the reply that they ask for
};

// Turns a conversation into the prompt that asks for the next reply, with the model's own Jinja template. Immutable
// and thread-safe. Copies share the parsed template. docs/templates.md gives the rules.
class ChatTemplate {
 public:
  // `source`, if given, replaces the model's templates. Throws if there is no template or it does not parse.
  // `tokenizer` must outlive this object, at the same address; the others need not.
  ChatTemplate(const gguf::Metadata& metadata, const Tokenizer& tokenizer,
               std::optional<std::string_view> source = std::nullopt);

  const ToolFormat& tool_format() const;

  // These throw for a malformed or empty conversation, an unknown role, or a template that fails or refuses it.
  std::string render(const Chat& chat) const;
  // The ids of `render`'s text, except that a marker such as "<|im_end|>" inside the request stays text. The template
  // decides whether there is a BOS; it is never doubled.
  Prompt write(const Chat& chat) const;

 private:
  class Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace hunch::text

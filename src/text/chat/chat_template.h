#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "gguf/metadata.h"
#include "hunch/types.h"
#include "text/tokenizer/tokenizer.h"

namespace hunch::text {

// Turns a conversation into the prompt that asks for the next reply, with the model's own Jinja template. Immutable
// and thread-safe. Copies share the parsed template.
class ChatTemplate {
 public:
  // Throws if the model has no template or it does not parse. `tokenizer` must outlive this object, at the same
  // address; `metadata` need not.
  ChatTemplate(const gguf::Metadata& metadata, const Tokenizer& tokenizer);

  // Throws for an empty conversation, an unknown role, or a template that fails or refuses the conversation.
  std::string render(std::span<const Message> messages) const;

  // The ids of `render`'s text, except that a marker such as "<|im_end|>" inside a message stays text. The template
  // decides whether there is a BOS; it is never doubled.
  std::vector<Token> encode(std::span<const Message> messages) const;

 private:
  class Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace hunch::text

#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gguf/metadata.h"
#include "hunch/chat.h"
#include "text/chat/images.h"
#include "text/chat/reply_plan.h"
#include "text/tokenizer/tokenizer.h"

namespace hunch::text {

struct Prompt {
  std::vector<Token> tokens;
  ReplyPlan plan;                                // of the reply that they ask for
  std::vector<std::pair<int, TilePlace>> tiles;  // with their first positions, in ascending order
};

// Turns a conversation into the prompt that asks for the next reply, with the model's own Jinja template. Immutable
// and thread-safe. Copies share the parsed template. docs/templates.md gives the rules.
class ChatTemplate {
 public:
  // `source`, if given, replaces the model's templates. Throws if there is no template or it does not parse.
  // `tokenizer` must outlive this object, at the same address; the others need not. A model that sees has `images`.
  ChatTemplate(const gguf::Metadata& metadata, const Tokenizer& tokenizer,
               std::optional<std::string_view> source = std::nullopt,
               std::optional<ImageSettings::Family> images = std::nullopt);

  const ToolFormat& tool_format() const;

  // These throw for a malformed or empty conversation, an unknown role, or a template that fails or refuses it.
  // The part of an image names its shape by kImageNumberKey.
  std::string render(const Chat& chat, std::span<const ImageShape> images = {}) const;
  // The ids of `render`'s text, except that a marker such as "<|im_end|>" inside the request stays text. The template
  // decides whether there is a BOS; it is never doubled.
  Prompt write(const Chat& chat, std::span<const ImageShape> images = {}) const;

 private:
  class Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace hunch::text

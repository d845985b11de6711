#pragma once

#include <string>
#include <string_view>

#include "text/chat/template_traits.h"
#include "text/jinja/value.h"

namespace hunch::text {

struct Content {
  jinja::Text text;
  jinja::Text reasoning;  // of an assistant's thinking parts
  // If the template reads more of the content than its text: the parts or the object. `text` then has them as JSON.
  jinja::Value structure = jinja::Value::none();
  // Anthropic's `tool_use` and `tool_result` blocks, as OpenAI's calls and tool messages.
  jinja::Items calls;
  jinja::Items results;
};

// Reads the `content` of a message with this role, in the shapes of any API. Throws an error that names `place` for
// what the model cannot read, except in a tool's result, where an error would end an agent's conversation.
Content read_content(const jinja::Value& content, std::string_view role, const TemplateTraits& traits,
                     const std::string& place);

}  // namespace hunch::text

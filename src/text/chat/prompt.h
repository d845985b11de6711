#pragma once

#include "text/chat/conversation.h"
#include "text/jinja/template.h"

namespace hunch::text {

// Renders the conversation. If the template refuses its roles, leaves out a system message or moves one to the top, the
// messages are rewritten as little as will do (roles.h). So are the tools that it cannot write. If nothing helps, the
// template's first error is thrown.
jinja::Text write_prompt(const jinja::Template& chat_template, const TemplateTraits& traits, Conversation conversation);

}  // namespace hunch::text

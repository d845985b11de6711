#pragma once

#include "text/chat/conversation.h"
#include "text/jinja/template.h"

namespace hunch::text {

// Renders the conversation. System and developer messages that the template refuses, leaves out or moves to the top are
// recast in roles that it takes. If that fails too, the template's first refusal is thrown.
jinja::Text write_prompt(const jinja::Template& chat_template, const Conversation& conversation);

}  // namespace hunch::text

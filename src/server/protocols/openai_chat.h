#pragma once

#include "hunch/chat.h"
#include "server/fields.h"

namespace hunch::server {

// The messages, tools and output format of a chat completion's body.
Chat read_openai_chat(const Field& body);

}  // namespace hunch::server

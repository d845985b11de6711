#pragma once

#include "hunch/chat.h"
#include "server/fields.h"

namespace hunch::server {

// The messages, tools and output format of a body of Anthropic's Messages API.
Chat read_anthropic_chat(const Field& body);

}  // namespace hunch::server

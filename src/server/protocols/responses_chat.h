#pragma once

#include "hunch/chat.h"
#include "server/protocols/responses_tools.h"

namespace hunch::server {

// The conversation, tools and output format of a body of the Responses API. `tools` gets them as the client knows them.
Chat read_responses_chat(const Field& body, Toolbox& tools);

}  // namespace hunch::server

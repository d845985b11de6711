#pragma once

#include <memory>

#include "server/call.h"
#include "server/protocols/responses_tools.h"

namespace hunch::server {

// Writes a reply as OpenAI's Responses API does. `settings` holds the fields that a response repeats from its request.
std::unique_ptr<Wire> responses_wire(const Json& settings, Toolbox tools);

}  // namespace hunch::server

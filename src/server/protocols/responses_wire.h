#pragma once

#include <memory>

#include "server/call.h"
#include "server/protocols/responses_tools.h"

namespace hunch::server {

// Writes a reply as OpenAI's Responses API does. A response repeats some fields of its request's `body`.
std::unique_ptr<Wire> responses_wire(const std::string& model, const Field& body, Toolbox tools);

}  // namespace hunch::server

#pragma once

#include <memory>
#include <optional>
#include <string>

#include "server/call.h"

namespace hunch::server {

// Writes a reply as Anthropic's Messages API does.
std::unique_ptr<Wire> messages_wire(std::string model, std::optional<int> max_tokens);

}  // namespace hunch::server

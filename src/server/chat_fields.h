#pragma once

#include "hunch/chat.h"
#include "server/fields.h"
#include "server/served.h"

namespace hunch::server {

// Adds the template's variables and the reasoning budget, from the settings and from the body's fields under any API's
// names, beneath the variables that `chat` already sets.
Chat with_chat_options(const Field& body, const Settings& settings, Chat chat);

}  // namespace hunch::server

#pragma once

#include <ctime>
#include <optional>
#include <vector>

#include "hunch/chat.h"
#include "text/chat/turn.h"

namespace hunch::text {

// A request that has been checked and put in the form that templates expect, with its strings marked by origin.
struct Conversation {
  std::vector<Turn> turns;  // never empty
  jinja::Dict variables;    // all but `messages` and the token texts
  bool continues_last_turn = false;
  std::optional<std::tm> now;
};

// Reads the messages and puts them in order (history.h). Throws an error that names the faulty field.
Conversation read_conversation(const Chat& chat, const TemplateTraits& traits);

}  // namespace hunch::text

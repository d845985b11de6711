#pragma once

#include "hunch/model.h"
#include "speculate/drafters/byte_drafter.h"

namespace hunch {

// What a draft model of another vocabulary needs to follow the target's text. The result keeps both models alive.
ByteDrafter::Vocabularies vocabularies_of(const Model& target, const Model& draft);

// The conversation that a model's tokens spell, without its markers. Empty for a text that is no conversation. The
// roles are "system", "user" and "assistant".
std::vector<Message> turns_in(const Model& model, std::span<const Token> tokens);

}  // namespace hunch

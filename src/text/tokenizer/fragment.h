#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "hunch/types.h"

namespace hunch::text {

// Says whether the spelling of `token` at byte `offset` of the text must stay plain text. May be empty.
using SpecialVeto = std::function<bool(Token token, size_t offset)>;

// A special token, or the text between two, which is never empty.
struct Fragment {
  std::string_view text;
  std::optional<Token> special;
  bool starts_text = false;
  bool may_spell_control = false;  // whether a model that has control tokens among its pieces may use them
};

// A fragment's text lasts until this returns.
using FragmentSink = std::function<void(const Fragment&)>;

}  // namespace hunch::text

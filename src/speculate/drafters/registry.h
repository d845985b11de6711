#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "speculate/drafter.h"

namespace hunch {

#define HUNCH_DRAFTER(name) std::unique_ptr<Drafter> make_##name##_drafter();
#include "speculate/drafters/registry.inc"
#undef HUNCH_DRAFTER

struct LookupDrafterKind {
  std::string_view name;  // as in EngineOptions::drafters
  std::unique_ptr<Drafter> (*make)();
};

// Every drafter without weights, in the order of registry.inc.
inline constexpr std::array kLookupDrafters = {
#define HUNCH_DRAFTER(name) LookupDrafterKind{#name, make_##name##_drafter},
#include "speculate/drafters/registry.inc"
#undef HUNCH_DRAFTER
};

}  // namespace hunch

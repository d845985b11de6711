#pragma once

#include "cli/commands/commands.h"
#include "hunch/draft_choice.h"

namespace hunch::cli {

// Adds the drafter and the warm start. A drafter that the user named must load. The default one is fetched in the
// background, and `on_later_notice` hears what becomes of it. Without that, the lines wait for `print_drafter_notices`.
// A GPU's trial comes first, since the room for a drafter depends on where the model runs.
EngineOptions with_speculation(EngineOptions options, const SpeculationFlags& flags, const Model& model,
                               const std::function<void(std::string_view line)>& on_later_notice = {},
                               bool tries_device = true);
// The same, but it waits for that download, and an engine then keeps its drafter whatever happens.
EngineOptions with_whole_speculation(EngineOptions options, const SpeculationFlags& flags, const Model& model);

// The first that is not passed over. If there is none, it has only a reason.
DraftChoice best_of(const std::vector<DraftChoice>& choices);

// `search` may be null.
void print_drafter_notices(DrafterSearch* search);

}  // namespace hunch::cli

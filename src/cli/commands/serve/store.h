#pragma once

#include <filesystem>

#include "hunch/hub.h"
#include "server/pool/model_store.h"

namespace hunch::cli {

// What `hunch pull` and `hunch rm` do, for a client of the server. A name is never read as a path. Nothing is deleted
// that `hunch rm` would ask about, nor the default model, whose file is given.
server::ModelStore::Actions store_actions(const HubOptions& hub, const std::filesystem::path& default_file);

}  // namespace hunch::cli

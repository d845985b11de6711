#pragma once

#include <filesystem>

#include "hunch/hub.h"
#include "server/pool/model_store.h"

namespace hunch::cli {

// What `hunch pull` and `hunch rm` do, for a client of the server. A name is never read as a path. Nothing is deleted
// that `hunch rm` would ask about, nor a default model, whose files are given.
server::ModelStore::Actions store_actions(const HubOptions& hub,
                                          const std::vector<std::filesystem::path>& default_files);

}  // namespace hunch::cli

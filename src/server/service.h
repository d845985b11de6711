#pragma once

#include <memory>

#include "server/generator.h"

namespace hunch::server {

inline constexpr int kMaxQueued = 256;  // requests that wait for a slot

// Runs the engine on a thread of its own. The engine is the generator's alone until that is destroyed, which fails the
// unfinished requests. `slots` is the engine's.
std::unique_ptr<Generator> start_service(Engine& engine, int slots);

}  // namespace hunch::server

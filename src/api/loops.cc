#include "engine/loop_rules.h"
#include "hunch/bench.h"

namespace hunch {

bool is_loop(std::span<const Token> reply) { return loops::is_loop(reply); }

}  // namespace hunch

#include "hunch/bench.h"
#include "teach/loop_rules.h"

namespace hunch {

bool is_loop(std::span<const Token> reply) { return teach::is_loop(reply); }

}  // namespace hunch

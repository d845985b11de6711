#pragma once

#include <memory>

#include "hunch/constraint.h"
#include "server/memory/budget.h"

namespace hunch::server {

// The same constraint, whose parser states are added to `memory` as the reply goes on. Once they have outgrown the
// budget, the reply ends with an Error of the kind `io`.
std::shared_ptr<const Constraint> metered(std::shared_ptr<const Constraint> constraint,
                                          std::shared_ptr<Reservation> memory);

}  // namespace hunch::server

#pragma once

#include <stage.pb.h>

#include "distributed/ring/layers.h"

namespace hunch::ring {

wire::Card card_of(const Layers::Facts& facts);
// Throws unless both would give the same bits, and says what differs.
void expect_same_card(const wire::Card& stage, const wire::Card& coordinator);

}  // namespace hunch::ring

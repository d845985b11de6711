#pragma once

#include <stage.pb.h>

#include "distributed/ring/layers.h"

namespace hunch::ring {

// What must be equal on all machines of a ring: the versions, the model and the KV cache's types.
wire::Signature signature_of(const Layers::Facts& facts);
// Throws unless both machines speak the same protocol, and do the same arithmetic.
void expect_same_versions(const wire::Signature& coordinator);
// Throws for a type that this machine does not know.
CacheTypes cache_types_of(const wire::Signature& signature);
// Throws unless both machines would give the same bits, and says what differs.
void expect_same_signature(const wire::Signature& stage, const wire::Signature& coordinator);

}  // namespace hunch::ring

#pragma once

#include "gguf/metadata.h"
#include "hub/convert/vocabulary.h"

namespace hunch::hub {

// Scores each normal token by the first merge that makes it, so that joining by score follows the order of `merges`.
// Only llama.cpp reads them, since its type `llama` has no merges.
void derive_scores(const gguf::Value::Strings& merges, Vocabulary& vocabulary);

}  // namespace hunch::hub

#pragma once

#include "hunch/model.h"
#include "speculate/token_table.h"

namespace hunch {

// The model's vocabulary, as the scheduler and the drafters need it. The model must outlive the table.
TokenTable token_table_of(const Model& model);
// Forbids the tokens that the model's file says are never to be generated.
void suppress_tokens(const Model& model, Sampling& sampling);

}  // namespace hunch

#pragma once

#include "hunch/request.h"
#include "hunch/tokenizer.h"
#include "server/fields.h"

namespace hunch::server {

// `sampling`, changed by the body's fields. The engine checks the ranges.
Sampling read_sampling(const Field& body, Sampling sampling, const Tokenizer& tokenizer);

}  // namespace hunch::server

#pragma once

#include "server/call.h"

namespace hunch::server {

// llama.cpp's `timings`, with the speed-up and each drafter's share. The answer gives `n_ctx`.
Json timings_json(const Timings& timings, const Answer& answer = {});

}  // namespace hunch::server

#pragma once

#include "hunch/chat.h"
#include "server/fields.h"

namespace hunch::server {

// From `response_format`, or from the fields that llama.cpp, vLLM and SGLang have for the same. Refuses two formats.
OutputFormat read_output_format(const Field& body);

}  // namespace hunch::server

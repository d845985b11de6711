#pragma once

#include <string_view>

#include "hunch/hub.h"
#include "hunch/model.h"
#include "hunch/tokenizer.h"

namespace hunch::cli {

// From the variables that Hugging Face's own tools read, and HUNCH_CACHE.
HubOptions hub_options();

// Finds, downloads or converts the model, showing progress.
Model open_model(std::string_view name);
Tokenizer open_tokenizer(std::string_view name);

}  // namespace hunch::cli

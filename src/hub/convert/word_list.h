#pragma once

#include <filesystem>

#include "hub/json.h"

namespace hunch::hub {

inline constexpr const char* kWordListFile = "vocab.txt";

// The tokenizer.json that transformers makes of the vocab.txt in `folder`, and of `settings`, its
// tokenizer_config.json. Throws if those name another tokenizer than BERT's.
Json tokenizer_of_word_list(const std::filesystem::path& folder, const Json& settings);

}  // namespace hunch::hub

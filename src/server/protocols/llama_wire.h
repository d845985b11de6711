#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/call.h"

// What llama.cpp's own routes share.
namespace hunch::server {

// Answers as /completion does, for each of so many prompts. `is_truncated` says that they lack some of the request's
// text.
void answer_completion(const Visit& visit, size_t prompts,
                       const std::function<std::vector<Token>(size_t prompt)>& tokens_of, bool is_truncated = false);

// llama.cpp's `generation_settings`.
Json generation_settings(const Sampling& sampling, std::optional<uint64_t> seed, std::optional<int> max_tokens);
Json byte_values(std::string_view bytes);
// `role` is one of Tokenizer::roles.
std::optional<Token> token_for(const Tokenizer& tokenizer, std::string_view role);

}  // namespace hunch::server

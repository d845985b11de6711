#pragma once

#include <functional>
#include <vector>

#include "server/call.h"

// One request with several replies: `n` choices for each of a list of prompts.
namespace hunch::server {

inline constexpr int kMaxChoicesOfPrompt = 128;
inline constexpr size_t kMaxChoices = 256;  // in all; the queue of an idle server always has room for them

// A list without a token id holds several prompts. Anything else is one.
std::vector<Field> split_prompts(const Field& prompt);

// Reads `n`, `n_cmpl` and `best_of`, and has `call_for` make a call for each choice, prompt after prompt. The seeds
// derive from the first call's, by their index.
std::vector<Call> calls_for_choices(const Visit& visit, size_t prompts,
                                    const std::function<Call(size_t prompt)>& call_for);

}  // namespace hunch::server

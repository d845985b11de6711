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

// How many choices a body asks for, before a route has checked it. From 1 to kMaxChoices, whatever the body is.
size_t choices_asked(const Json& body);

// Reads `n`, `n_cmpl` and `best_of`, and gives a call for each choice, prompt after prompt. `call_for` makes each
// prompt's first, with `chat_call` or `completion_call`. The seeds derive from the first call's, by their index.
std::vector<Call> calls_for_choices(const Visit& visit, size_t prompts,
                                    const std::function<Call(size_t prompt)>& call_for);

}  // namespace hunch::server

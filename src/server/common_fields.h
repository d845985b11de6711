#pragma once

#include <string>
#include <vector>

#include "server/call.h"

// The fields that every protocol takes under OpenAI's or llama.cpp's names.
namespace hunch::server {

// Sets sampling, the seed, the token limit, stop strings, the prediction and the switches from the server's settings
// and the body, and leaves the rest of `request` alone. Refuses a field that would change the answer and is not
// supported.
void read_options(const Visit& visit, Request& request);

// From `response_format`, `json_schema` or `grammar`.
OutputFormat read_output_format(const Field& body);

// Call it before tokenizing, which can take tens of times the memory of the text.
void expect_prompt_size(size_t bytes);

// Adds the server's template settings, and the body's `chat_template_kwargs`, `reasoning_effort`
// and `reasoning_budget`, all beneath what `chat` already sets.
Chat with_chat_options(const Visit& visit, Chat chat);
// The above, ChatFormat::prepare, read_options and `stream`.
Call chat_call(const Visit& visit, Chat chat);
// After a raw prompt: read_options, read_output_format and `stream`.
Call completion_call(const Visit& visit, std::vector<Token> prompt);

// A string, or a list of ids and strings. BOS is added if it starts with a string.
std::vector<Token> read_prompt(const Served& served, const Field& prompt, TokenizeOptions options = {});

// What stands in a conversation for a part that the model cannot see, such as "[image omitted]".
std::string omitted_note(std::string_view kind);
// Replaces the value that Claude Code changes in the system prompt of each request, which would defeat the prefix
// cache.
std::string without_billing_stamp(std::string system);

}  // namespace hunch::server

#pragma once

#include <string>
#include <vector>

#include "server/call.h"

// The fields that every protocol takes under OpenAI's or llama.cpp's names.
namespace hunch::server {

// The fields that only some routes obey. The others refuse them.
struct RouteFields {
  bool choices = false;  // `n`, `n_cmpl` and `best_of`
  bool echo = false;
};

// Sets sampling, the seed, the token limit, stop strings and tokens, the prediction and the switches from the server's
// settings and the body, and leaves the rest of `request` alone. Refuses a field that would change the answer and is
// not supported.
void read_options(const Field& body, const Settings& settings, const Tokenizer& tokenizer, Request& request,
                  RouteFields obeyed = {});

// Call it before tokenizing, which can take tens of times the memory of the text.
void expect_prompt_size(size_t bytes);

// with_chat_options under the server's settings, and expect_prompt_size.
Chat served_chat(const Visit& visit, Chat chat);
// For a chat with images, the length of its prompt if a marker in a message counts as one token; otherwise 0. It reads
// only the images' headers, so that a chat which does not fit can be refused before they are decoded.
int least_tokens_with_images(const Model& model, const ChatFormat& format, const Chat& chat);
// served_chat and ChatFormat::prepare. Throws an overflow if the images leave no room in the context.
PreparedChat prepare_chat(const Visit& visit, Chat chat);
// The above, read_options and `stream`.
Call chat_call(const Visit& visit, Chat chat, RouteFields obeyed = {});
// After a raw prompt: read_options, read_output_format and `stream`.
Call completion_call(const Visit& visit, std::vector<Token> prompt, RouteFields obeyed = {});

// A string, or a list of ids and strings. BOS is added if it starts with a string.
std::vector<Token> read_prompt(const Served& served, const Field& prompt, TokenizeOptions options = {});

// The same for a reply to follow: a text that starts with BOS gets no second one. Obeys `add_special_tokens`.
std::vector<Token> read_raw_prompt(const Visit& visit, const Field& prompt);

}  // namespace hunch::server

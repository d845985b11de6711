#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "server/arrival.h"

// The fields that several of Ollama's routes share.
namespace hunch::server {

// `model`, or its older spelling `name`. Empty if there is neither.
std::string read_ollama_name(const Field& body);
// The listed name of the model that the body means. An unknown name never gets the default model, since a 404 is what
// tells Ollama's clients to pull.
std::string find_ollama_model(const Arrival& arrival, std::optional<Purpose> purpose);

// Seconds, or a duration in Go's notation such as "1h30m". A negative one is for ever.
std::optional<KeepAlive> read_keep_alive(const Field& field);

// The server's context, or `options.num_ctx` if that is less. Refuses an option that Ollama does not have.
int read_ollama_context(const Visit& visit);

// Applies `options`, `logprobs` and `top_logprobs` to a request that has its prompt. Refuses what it cannot obey.
void read_ollama_options(const Visit& visit, Request& request);

// Whether a chat template has any notion of thinking.
bool knows_thinking(std::string_view chat_template);

// In RFC 3339.
std::string timestamp(std::chrono::system_clock::time_point time = std::chrono::system_clock::now());
// One line of a stream.
std::string json_line(const Json& value);

}  // namespace hunch::server

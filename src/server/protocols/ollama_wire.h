#pragma once

#include <memory>
#include <string>

#include "base/stopwatch.h"
#include "server/call.h"

namespace hunch::server {

// The two routes differ only in where a reply's text goes.
enum class OllamaRoute { chat, generate };

// `gives_context` adds the tokens of the prompt and the reply at the end. All time so far counts as loading.
std::unique_ptr<Wire> ollama_wire(OllamaRoute route, const Served& served, const Request& request, bool gives_context,
                                  const Stopwatch& since_arrival);

// The answer to a request that only loads or unloads a model.
Json empty_ollama_reply(OllamaRoute route, const std::string& model, std::string_view done_reason);

}  // namespace hunch::server

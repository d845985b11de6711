#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "hunch/embed.h"
#include "server/call.h"

// What the routes that embed and rerank share. docs/embeddings-api.md describes them.
namespace hunch::server {

// Whether and where to cut a text that is too long, and which of the model's prompts to use.
PassageOptions read_passage_options(const Visit& visit);

// Calls `make` for each input. Throws a 400 that names the one at fault, or `list` if there is too much in it.
// `shared_bytes` is the size of a text that goes into every passage.
std::vector<Passage> read_passages(const Field& list, std::span<const Field> inputs, size_t shared_bytes,
                                   const std::function<Passage(const Field& input)>& make);

// What became of a request's passages, in their order.
struct PassageResults {
  std::string model;
  std::span<const std::vector<float>> vectors;
  std::vector<int> lost_tokens;  // to truncation
  int tokens = 0;                // of all together

  bool has_truncated() const;
};

// Appends the response's body. It runs on the engine's thread, when the request's own JSON is gone.
using WritePassageResults = std::function<void(const PassageResults& results, std::string& body)>;

// As `answer` (call.h), for a request with passages.
void answer_passages(const Visit& visit, Request request, WritePassageResults write);

}  // namespace hunch::server

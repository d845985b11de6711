#pragma once

#include "server/call.h"

// Each runs on a worker thread, and answers its visit or throws. docs/server.md describes them.
namespace hunch::server {

// OpenAI
void chat_completions(const Visit& visit);
void completions(const Visit& visit);
void models(Catalog& catalog, Exchange& exchange);
void apply_template(const Visit& visit);
void responses(const Visit& visit);

// Anthropic
void messages(const Visit& visit);
void count_tokens(const Visit& visit);

// llama.cpp
void completion(const Visit& visit);
void infill(const Visit& visit);
void tokenize(const Visit& visit);
void detokenize(const Visit& visit);
void props(const Visit& visit);
void slots(const Visit& visit);

}  // namespace hunch::server

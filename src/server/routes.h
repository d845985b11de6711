#pragma once

#include "server/arrival.h"
#include "server/call.h"

// Each answers its visit or throws. It runs on a worker, or on the pool's thread if it waited for a model to load.
// docs/server.md describes them.
namespace hunch::server {

// OpenAI
void chat_completions(const Visit& visit);
void completions(const Visit& visit);
void models(Catalog& catalog, Exchange& exchange);
void apply_template(const Visit& visit);
void responses(const Visit& visit);
void openai_embeddings(const Visit& visit);

// Jina, Cohere and others
void rerank(const Visit& visit);

// Anthropic
void messages(const Visit& visit);
void count_tokens(const Visit& visit);

// llama.cpp
void completion(const Visit& visit);
void infill(const Visit& visit);
void llama_embeddings(const Visit& visit);
void tokenize(const Visit& visit);
void detokenize(const Visit& visit);
void props(const Visit& visit);
void slots(const Visit& visit);

// Ollama
void ollama_chat(const Arrival& arrival);
void ollama_generate(const Arrival& arrival);
void ollama_embed(const Arrival& arrival);
void ollama_embeddings(const Arrival& arrival);
void ollama_tags(Catalog& catalog, Exchange& exchange);
void ollama_show(const Arrival& arrival);
void ollama_ps(Catalog& catalog, Exchange& exchange);
void ollama_version(Catalog& catalog, Exchange& exchange);
void ollama_pull(const Arrival& arrival);
void ollama_delete(const Arrival& arrival);

}  // namespace hunch::server

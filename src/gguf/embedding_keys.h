#pragma once

#include <cstdint>

// The keys of embedding models and rerankers.
namespace hunch::gguf::embedding_keys {

// The values of llama.cpp's ARCHITECTURE.pooling_type.
enum class PoolingType : uint8_t { none, mean, cls, last, rank };

// A decoder's prompt for reranking, with {query} and {document} in it. The key is llama.cpp's.
inline constexpr const char* kRerankTemplate = "tokenizer.chat_template.rerank";

// hunch's converter adds the rest of a sentence-transformers folder.
inline constexpr const char* kNormalizes = "hunch.embedding.normalize";      // true if absent
inline constexpr const char* kMaxTokens = "hunch.embedding.max_tokens";      // the context length if absent
inline constexpr const char* kPromptNames = "hunch.embedding.prompt_names";  // a list, as is the next
inline constexpr const char* kPrompts = "hunch.embedding.prompts";
inline constexpr const char* kDefaultPrompt = "hunch.embedding.default_prompt";  // a name
inline constexpr const char* kPoolsPrompt = "hunch.embedding.pools_prompt";      // true if absent

}  // namespace hunch::gguf::embedding_keys

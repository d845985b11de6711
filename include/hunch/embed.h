#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "hunch/model.h"
#include "hunch/request.h"

// From texts to Request::passages, for an embedding model or a reranker (docs/embeddings.md). Thread-safe.
namespace hunch {

inline constexpr size_t kMaxPassageBytes = 4 << 20;  // of one text, before it is tokenized

struct EmbeddingInfo {
  int dimensions = 0;   // 1 for a reranker
  std::string pooling;  // "mean", "cls" or "last"
  bool normalizes = false;
  std::map<std::string, std::string> prompts;  // by name, such as "query"
  std::string default_prompt;                  // a name, or empty
};

// Throws for a model that generates, as all functions here do.
const EmbeddingInfo& embedding_info(const Model& model);

struct PassageOptions {
  enum class Truncation { none, end, start };  // where a text that is too long loses tokens; `none` throws instead

  int max_tokens = 0;  // usually Engine::context(); 0: Model::default_context()
  Truncation truncation = Truncation::none;
  // What is put before the text or the query: one of the model's prompts, or any text. Default: the model's default.
  std::optional<std::string> prompt_name;
  std::optional<std::string> prompt;
};

// Markers in the text, such as "[SEP]", become their tokens. One that is too long throws ErrorKind::context_overflow.
Passage passage_of(const Model& model, std::string_view text, const PassageOptions& options = {});
// The same from ids. The tokens that the model wants around a text are added where they are missing, and no prompt is.
Passage passage_of(const Model& model, std::span<const Token> tokens, const PassageOptions& options = {});
// For a reranker. Markers in both texts stay text.
Passage passage_of_pair(const Model& model, std::string_view query, std::string_view document,
                        const PassageOptions& options = {});

// From a reranker's one number, which is a logit, to a probability.
float relevance_of(float logit);

}  // namespace hunch

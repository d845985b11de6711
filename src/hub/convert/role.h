#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "gguf/embedding_keys.h"
#include "hub/json.h"

namespace hunch::hub {

// What a checkpoint is for. Its class does not tell: Qwen3's chat models, embedders and rerankers share one.
struct Role {
  using Pooling = gguf::embedding_keys::PoolingType;

  bool generates() const { return pooling == Pooling::none; }
  bool ranks() const { return pooling == Pooling::rank; }

  Pooling pooling = Pooling::none;
  bool is_encoder = false;
  bool normalizes = false;
  bool pools_prompt = true;
  bool lowers_case = false;  // before the tokenizer
  int max_tokens = 0;        // 0: the tokenizer's limit
  std::map<std::string, std::string> prompts;
  std::string default_prompt;  // a name, or empty

  bool has_classifier = false;  // else a reranker scores by the logits of its answers
  std::vector<int> answers;     // the tokens for "yes" and perhaps "no", where the folder states them
};

// From config.json and the files of sentence-transformers. Throws for a class, a module or a setting that would give
// other vectors or scores than hunch's.
Role read_role(const std::filesystem::path& folder, const Json& config);

// Both go by the class that config.json names. One without a head of use is what its modules.json makes of it.
bool needs_modules(const Json& config);
bool is_classifier_class(const Json& config);

}  // namespace hunch::hub

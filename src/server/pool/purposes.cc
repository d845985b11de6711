#include "server/pool/purposes.h"

#include <fmt/core.h>

#include "server/refusal.h"

namespace hunch::server {

const PurposeWords& words_for(Purpose purpose) {
  static constexpr PurposeWords kWords[] = {
      {"generation", "completion", "text generation model", "-m", "/v1/chat/completions"},
      {"embedding", "embedding", "embedding model", "--embedding-model", "/v1/embeddings"},
      {"reranking", "reranking", "reranker", "--rerank-model", "/v1/rerank"}};
  return kWords[static_cast<int>(purpose)];
}

void expect_purpose(const std::string& model, Purpose own, Purpose wanted) {
  if (own == wanted) return;
  throw Refusal(400, fmt::format("the model {} is for {}, as at {}, and this route needs one for {}", model,
                                 words_for(own).name, words_for(own).path, words_for(wanted).name));
}

}  // namespace hunch::server

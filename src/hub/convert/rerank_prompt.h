#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hunch::hub {

// In the name of a folder or a repository, where nothing else says that the model is one.
inline constexpr std::string_view kQwenRerankerName = "qwen3-reranker";

// The prompt of the decoder in `folder`, with {query} and {document} in it. Only Qwen3-Reranker's is known, so this
// throws if the model has another. An empty `instruction` stands for the usual one.
std::string rerank_prompt(const std::filesystem::path& folder, std::string_view chat_template,
                          std::string_view instruction);

}  // namespace hunch::hub

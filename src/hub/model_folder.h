#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <vector>

// The files of a safetensors model that conversion reads.
namespace hunch::hub {

inline constexpr const char* kConfigFile = "config.json";
inline constexpr const char* kTokenizerFile = "tokenizer.json";
inline constexpr const char* kSentencePieceFile = "tokenizer.model";
inline constexpr const char* kTiktokenFile = "tiktoken.model";
inline constexpr const char* kWordListFile = "vocab.txt";
inline constexpr const char* kAddedTokensFile = "added_tokens.json";
inline constexpr const char* kTokenizerConfigFile = "tokenizer_config.json";
inline constexpr const char* kGenerationConfigFile = "generation_config.json";
inline constexpr const char* kChatTemplateFile = "chat_template.jinja";
inline constexpr const char* kProcessorTemplateFile = "chat_template.json";
// Of the named templates, these are the two that transformers picks by itself.
inline constexpr const char* kDefaultTemplateFile = "additional_chat_templates/default.jinja";
inline constexpr const char* kToolTemplateFile = "additional_chat_templates/tool_use.jinja";
inline constexpr const char* kImageProcessorFile = "preprocessor_config.json";
inline constexpr const char* kProcessorFile = "processor_config.json";
inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kWeightsIndexFile = "model.safetensors.index.json";
inline constexpr const char* kAdapterConfigFile = "adapter_config.json";
inline constexpr const char* kAdapterWeightsFile = "adapter_model.safetensors";

inline constexpr std::array kOptionalFiles = {kTokenizerConfigFile,   kGenerationConfigFile, kChatTemplateFile,
                                              kProcessorTemplateFile, kDefaultTemplateFile,  kToolTemplateFile};
inline constexpr std::array kSentencePieceFiles = {kSentencePieceFile, kAddedTokensFile};

// Whether it holds a PEFT adapter, and no whole model.
bool is_adapter_folder(const std::filesystem::path& folder);
bool has_tokenizer(const std::filesystem::path& folder);
// tiktoken.model counts only where there is no other tokenizer.
bool has_only_tiktoken(const std::filesystem::path& folder);
bool has_only_word_list(const std::filesystem::path& folder);  // vocab.txt, likewise

// The names of the files that hold the weights: the single file if it is there, or else the shards that the index
// lists, which need not exist yet. Empty if `folder` has neither.
std::vector<std::string> weight_files(const std::filesystem::path& folder);

}  // namespace hunch::hub

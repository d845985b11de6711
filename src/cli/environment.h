#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "cli/commands/commands.h"

namespace hunch::cli {

// Nothing if it is empty.
std::optional<std::string> variable(const char* name);

// From the variables that Hugging Face's own tools, llama.cpp and Ollama read, and HUNCH_CACHE.
HubOptions hub_options();
// Sets two of those variables, for flags that stand for them. Call it before any thread starts.
void override_hub_options(const std::optional<std::string>& token, bool offline);

// $HUNCH_DEVICE, or "auto".
std::string default_device();

// With $HUNCH_CACHE/tuning as their tuning folder, where a device's verdict is remembered too.
EngineOptions with_tuning(EngineOptions options);

// For what must outlast the caches: $XDG_STATE_HOME/hunch.
std::filesystem::path state_folder();

// Finds, downloads or converts the model, showing progress. All of these take short names too.
std::filesystem::path model_file(const ModelChoice& model);
Model open_model_file(const std::filesystem::path& file);
// With the Modelfile, if the name is one of Ollama's, and with the chosen image encoder.
Model open_model_file(const std::filesystem::path& file, const ModelChoice& model);
Model open_model(const ModelChoice& model);
Model open_model(std::string_view name);
// Throws for an embedding model or a reranker, and names the command that takes it.
void expect_generation(Purpose purpose);
// For the commands that generate: returns the model unless that throws.
Model for_generation(Model model);
// A draft model or a block drafter, whichever it is.
void open_drafter(std::string_view name, EngineOptions& options);
// A GGUF file or a folder. No weights are fetched.
std::filesystem::path tokenizer_file(std::string_view name);
Tokenizer open_tokenizer_file(const std::filesystem::path& file);
Tokenizer open_tokenizer(std::string_view name);
// For -hf: a repository without a tag gives its Q4_K_M file, if it has one.
std::filesystem::path file_like_llama_cpp(const ModelChoice& repository);

void warn_of_untrained_context(const Model& model, int context);

}  // namespace hunch::cli

#pragma once

#include "hub/download/preview.h"
#include "hub/local_model.h"
#include "hub/model_name.h"
#include "hunch/hub.h"

namespace hunch::hub {

// A GGUF file holds both, so this matters only for safetensors.
enum class Need { whole_model, tokenizer };

// Of a snapshot's folder.
bool has_required_files(const std::filesystem::path& folder, Need need);
bool is_whole_adapter(const std::filesystem::path& folder);
LocalModel repository_model(const std::string& id, const std::filesystem::path& snapshot);

// Finds a model in the Hugging Face cache, and asks the hub only if it is not wholly there. Downloads just the files
// that are needed, and no weights that `judge` refuses. Safe across threads and processes.
LocalModel fetch_model(const RepositoryName& name, Need need, const HubOptions& options, const Reporter& reporter,
                       const Judge& judge);

}  // namespace hunch::hub

#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "hunch/types.h"

namespace hunch {

// Where models come from and where they are kept. The library never reads the environment; the caller fills this in.
struct HubOptions {
  std::string endpoint = "https://huggingface.co";
  std::string token;                // sent to `endpoint` only
  std::filesystem::path hub_cache;  // the Hugging Face cache, usually ~/.cache/huggingface/hub
  std::filesystem::path cache;      // hunch's own folder, usually ~/.cache/hunch; holds converted models
  std::filesystem::path ca_bundle;  // certificates to trust in place of the system's, if not empty
  bool offline = false;             // use only what is cached
  bool updates = false;             // ask the hub for its newest commit even if a model is cached
  bool wants_encoder = true;        // download and convert a model's image encoder too

  // Where other programs keep models, which are listed and run in place.
  struct GgufFolder {
    std::string keeper;  // "LM Studio"
    std::filesystem::path folder;
  };
  std::vector<GgufFolder> gguf_folders;
  std::vector<std::filesystem::path> ollama_folders;  // each holds manifests/ and blobs/

  // Of a request that fails in a way that may pass. Seven wait 24 s in all, a little longer than huggingface_hub does.
  int retries = 7;
  int silent_seconds = 60;  // until a request counts as failed; a mirror may be silent while it fetches the file itself
};

// The options that the program and the Python package use: from the variables of huggingface_hub, llama.cpp and Ollama,
// and HUNCH_CACHE. `lookup` gives a variable's value, or an empty text.
using VariableLookup = std::function<std::string(const std::string& name)>;
HubOptions hub_options_from(const VariableLookup& lookup);

// A LoRA adapter: a PEFT folder, a repository that is one, or a GGUF file.
struct Adapter {
  std::string name;
  float scale = 1;
};

// A model on this machine's disks.
struct StoredModel {
  struct File {
    std::filesystem::path path;
    uint64_t bytes = 0;
    bool is_own = false;  // hunch downloaded or made it
    bool is_converted = false;
  };

  std::string name;                 // for resolve_model
  std::string keeper;               // "hunch", "Hugging Face", "Ollama", or a GgufFolder's
  std::filesystem::path gguf_file;  // that runs; a converted one may not exist yet
  std::string trouble;              // why it cannot run, where that shows without opening it
  std::vector<File> files;          // that nothing else needs
  std::vector<File> shared_files;   // that something else needs too, so that they stay
  std::filesystem::path manifest;   // of one of Ollama's
  bool is_tagged_copy = false;      // converted because a repository's tag asked for it, as in owner/repo:Q4_K_M

  uint64_t bytes() const;        // of both
  uint64_t freed_bytes() const;  // of `files`
};

// The weight types that conversion writes.
enum class WeightType { q8_0, q4_0, f16, bf16, f32, q4_k_m, q6_k };

// Returns a GGUF file for `name`: a GGUF file, a safetensors folder, "owner/repo", "owner/repo:Q4_K_M", a name from
// list_models, or a PEFT adapter that names its base. Downloads what is not cached, converts safetensors to a cached
// Q8_0 file, and merges adapters into a cached copy. A model that cannot run is refused by its headers, before its
// weights are downloaded. Safe to call from several processes at once.
std::filesystem::path resolve_model(std::string_view name, const HubOptions& options, const Reporter& reporter = {},
                                    const std::vector<Adapter>& adapters = {});

// In order of their names, which are distinct. Uses no network, and reads no weights.
std::vector<StoredModel> list_models(const HubOptions& options);
// Deletes its `files`, and what is left empty of the caches' folders. Take out those that are to stay.
void remove_model(const StoredModel& model, const HubOptions& options);

// Returns the GGUF file or folder that holds the tokenizer of `name`, for hunch::Tokenizer. It converts nothing, and
// downloads no safetensors weights.
std::filesystem::path resolve_tokenizer(std::string_view name, const HubOptions& options,
                                        const Reporter& reporter = {});

// Writes the model `name`, with the adapters merged in, to the GGUF file `output`, which appears whole or not at all.
void convert_model(std::string_view name, const std::filesystem::path& output, WeightType type,
                   const HubOptions& options, const Reporter& reporter = {}, const std::vector<Adapter>& adapters = {});

}  // namespace hunch

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hunch/engine.h"

namespace hunch {

struct TensorTypeUse {
  std::string type;  // "Q4_K"
  int tensors = 0;
  uint64_t bytes = 0;
};

// In bytes, for the model and for the options' draft model together, without what a GPU holds.
struct MemoryNeeds {
  uint64_t weights = 0;
  uint64_t cache = 0;    // for one request that fills the context; it is allocated as the text grows
  uint64_t working = 0;  // an estimate

  uint64_t total() const { return weights + cache + working; }
};

struct ModelInfo {
  std::string name;
  std::string architecture;
  Purpose purpose = Purpose::generation;
  bool sees_images = false;
  int layers = 0;
  int width = 0;
  int vocabulary = 0;
  int trained_context = 0;
  uint64_t parameters = 0;
  std::vector<TensorTypeUse> types;  // largest first

  // What an Engine with the options would use:
  Isa isa = Isa::scalar;
  int threads = 0;
  int context = 0;
  MemoryNeeds memory;
  uint64_t expert_bytes = 0;  // of all of a mixture's experts, once loaded
  // If they do not fit: the most that their cache holds. It gives way as the KV cache grows, down to its part of
  // `memory.weights`.
  std::optional<uint64_t> expert_cache_bytes;
  uint64_t expert_bytes_a_token = 0;         // that one token uses, as the file stores them
  std::optional<uint64_t> available_memory;  // now, if the system tells
  std::string placement;                     // what a device would run, in words; empty without one
};

// Why a GGUF file cannot be a Model, or empty. Much quicker than opening one, and less thorough.
std::string trouble_with(const std::filesystem::path& gguf_file);

// As quick. Throws where that finds trouble.
Purpose purpose_of(const std::filesystem::path& gguf_file);

// As quick: whether a Model of the file would see images.
bool sees_images(const std::filesystem::path& gguf_file, const Modelfile& modelfile = {});

// Reads no weights.
ModelInfo describe(const Model& model, const EngineOptions& options = {});

}  // namespace hunch

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hunch/request.h"
#include "hunch/types.h"

namespace hunch {

struct HubOptions;

// What Ollama keeps beside a model's weights, which several of its models may share. A Model that is given one obeys
// the messages, the sampling, the context and the stops that are markers. The rest is for the caller's requests.
struct Modelfile {
  std::filesystem::path manifest;  // empty if the model is not Ollama's

  std::string system;             // for a conversation that opens with none
  std::vector<Message> messages;  // that come before each conversation's own

  std::optional<Sampling> sampling;  // if it has any such parameter; with Ollama's defaults for the others
  std::optional<int> context;
  std::optional<uint64_t> seed;
  std::optional<int> max_tokens;
  std::vector<std::string> stop;
  std::vector<std::string> unobeyed;  // the other parameters, each with its value

  std::vector<std::filesystem::path> adapters;  // resolve_model merges them

  // The file with the image encoder, which Ollama calls a projector and llama.cpp an mmproj. By default it is looked
  // for in and beside the model's file. With an empty path the model sees no images.
  std::optional<std::filesystem::path> projector;

  // How Ollama writes prompts. They tell which Jinja template is right for a file that has none.
  std::string renderer;
  std::string go_template;
};

// For a name as resolve_model takes it. Empty unless it is one of Ollama's. Throws if a part is missing or damaged.
Modelfile find_modelfile(std::string_view name, const HubOptions& options);

}  // namespace hunch

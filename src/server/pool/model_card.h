#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "hunch/chat.h"
#include "hunch/info.h"

namespace hunch::server {

// What clients may learn of a model without loading it. It keeps neither the file nor the tokenizer.
struct ModelCard {
  std::string format = "gguf";
  uint64_t bytes = 0;
  std::chrono::system_clock::time_point modified_at;
  Purpose purpose = Purpose::generation;
  // The rest is known only once there is a GGUF file.
  std::optional<ModelInfo> info;
  std::string chat_template;
  std::string system;
  Sampling sampling;
  std::vector<std::string> stop;
  bool fills_in_the_middle = false;
};

ModelCard card_of(const Model& model, const ModelInfo& info, const ChatFormat& chat, const Sampling& sampling,
                  const std::filesystem::path& file);

uint64_t weight_bytes(const ModelInfo& info);
// The epoch if the file cannot be read.
std::chrono::system_clock::time_point time_of_writing(const std::filesystem::path& file);

}  // namespace hunch::server

#include "cli/flag_names.h"

#include <string_view>
#include <utility>

namespace hunch::cli {

std::string with_flag_names(std::string message) {
  static constexpr std::pair<std::string_view, std::string_view> kFlagOfOption[] = {
      {"`adapters`", "--lora"},
      {"`advertise`", "--advertise"},
      {"`block_model`", "-md"},
      {"`checks_memory = false`", "--no-memory-check"},
      {"`context`", "-c"},
      {"`device`", "--device"},
      {"`device.layers`", "-ngl"},
      {"`device.memory`", "--device-memory"},
      {"`device.ram_expert_layers`", "--n-cpu-moe"},
      {"`draft_model`", "-md"},
      {"`drafters`", "--drafters"},
      {"`key_cache`", "--cache-type-k"},
      {"`layers_folder`", "--layers-dir"},
      {"`layers_folder_bytes`", "--layers-dir-size"},
      {"`listen`", "--listen"},
      {"`model`", "-m"},
      {"`stages.joins`", "--stage"},
      {"`stages.layers`", "--layers"},
      {"`stages.spares`", "--spare"},
      {"`value_cache`", "--cache-type-v"},
  };
  for (const auto& [option, flag] : kFlagOfOption) {
    for (size_t at = 0; (at = message.find(option, at)) != std::string::npos;) message.replace(at, option.size(), flag);
  }
  return message;
}

}  // namespace hunch::cli

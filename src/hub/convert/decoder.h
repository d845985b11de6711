#pragma once

#include <string>
#include <vector>

#include "hub/convert/architecture.h"

// The settings that the families share.
namespace hunch::hub {

struct Sizes {
  explicit Sizes(const Json& config);

  int vocabulary;
  int layers;
  int width;
  int ffn_width;
  int expert_width;
  int heads;
  int kv_heads;
  int head_size;
};

// Adds the sizes, any experts and the rotary embedding under the keys of `architecture`. Throws for biases in the FFN,
// and for another activation than this one.
void plan_decoder(const Json& config, const std::string& architecture, Plan& plan,
                  std::string_view activation = "silu");

// The same settings, with these numbers.
Json overridden(const Json& config, std::initializer_list<std::pair<std::string_view, int64_t>> numbers);

// Counts one more block. Fine-tunes often keep a head in their configuration and lose its tensors, so those decide.
void count_prediction_head(const Json& config, Plan& plan);

// Throws if one of these flags is set.
void refuse_flags(const Json& config, std::initializer_list<const char*> flags);

int expert_count(const Json& config);  // 0 for a dense model

// Which layers have the type `kind`. Without a list of types, all but the last of each period do.
std::vector<bool> layers_of_type(const Json& config, std::string_view kind, int period);
void set_flags(const std::string& key, const std::vector<bool>& flags, Plan& plan);
// For models that mix sliding and full layers.
void plan_window_pattern(const Json& config, const std::string& architecture, int period, Plan& plan);

}  // namespace hunch::hub

#pragma once

#include <string>

#include "hub/convert/architecture.h"

// What the conversions of drafters share.
namespace hunch::hub {

// The `speculators` library nests the backbone's configuration.
Json backbone_of(const Json& config);

// Some configurations gather the drafter's own keys in a group, and others have them at the top.
Json grouped_setting(const Json& config, std::string_view group, std::string_view key);

// The layers whose inputs the drafter reads, as llama.cpp stores them. The list may name those that they come from.
void plan_taps(const std::string& architecture, const Json& listed, bool are_outputs, Plan& plan);

// Moves a drafter's tensors, whose names may begin with "model.". The engine checks their shapes.
class DrafterMover {
 public:
  DrafterMover(Checkpoint& checkpoint, Plan& plan)
      : checkpoint_(checkpoint), plan_(plan), prefix_(checkpoint.has("model.fc.weight") ? "model." : "") {}

  const std::string& prefix() const { return prefix_; }
  // Returns whether the checkpoint had it.
  bool move_if_there(const std::string& name, const std::string& source) const;
  void move(const std::string& name, const std::string& source) const;
  // The fusion of the taps, the final norm, and any embedding table, output matrix and d2t of its own.
  void move_ends(const Json& config) const;

 private:
  Checkpoint& checkpoint_;
  Plan& plan_;
  std::string prefix_;
};

}  // namespace hunch::hub

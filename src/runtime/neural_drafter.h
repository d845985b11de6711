#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "graph/backend.h"
#include "graph/language_model.h"
#include "hunch/info.h"
#include "speculate/drafter_roles.h"

namespace hunch {

struct BackendChoice;

// A drafter with weights, before they are loaded: all that the rest of the library knows of one. This class itself
// stands for having none.
class NeuralDrafter {
 public:
  virtual ~NeuralDrafter() = default;

  // As in EngineOptions::drafters.
  virtual std::string_view name() const { return {}; }
  // The weights that one of its passes reads through.
  virtual double bytes_a_step() const { return 0; }
  // The target's layers whose outputs it reads.
  virtual Taps taps() const { return {}; }
  // Its own layers, which decide whether a device can run it.
  virtual Graph layers() const { return {}; }
  virtual void add_memory(MemoryNeeds& /*needs*/, const BackendChoice& /*choice*/, int /*context*/) const {}
  // Tells it from other drafters of the same target, for stored tuning.
  virtual std::string fingerprint() const { return {}; }
  virtual std::unique_ptr<DrafterWithWeights> load(Backend& /*backend*/) const { return nullptr; }

  DrafterReserve reserve;  // for those that may take its place
};

struct NeuralKind {
  std::string_view name;
  std::string_view needs;  // for the message if it is asked for and missing
  // Null if the options and the target have none of this kind. Throws if it does not fit the target.
  std::unique_ptr<NeuralDrafter> (*find)(const Model& target, const EngineOptions& options);
};

// In order of preference.
std::span<const NeuralKind> neural_kinds();

// The first that the options give and let draft. Never null.
std::unique_ptr<NeuralDrafter> neural_drafter_for(const Model& target, const EngineOptions& options);

bool wants(const EngineOptions& options, std::string_view drafter);

// A model's shape and size, for stored tuning.
std::string fingerprint(const Model& model);

}  // namespace hunch

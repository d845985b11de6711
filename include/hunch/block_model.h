#pragma once

#include <filesystem>
#include <memory>

#include "hunch/model.h"

namespace hunch {

// A GGUF file of a drafter that reads its target's hidden states: a block drafter (DFlash, DFlash2 or DSpark), EAGLE-3,
// or Gemma 4's assistant. Opening reads no weights. Immutable, thread-safe and cheap to copy.
class BlockModel {
 public:
  // These three are as Model's.
  explicit BlockModel(const std::filesystem::path& gguf_file);
  BlockModel(const std::filesystem::path& gguf_file, const HubOptions& hub, const Reporter& reporter);
  bool has_changed() const;

  // Whether the file is such a drafter's, and not a model that runs alone.
  static bool is_in(const std::filesystem::path& gguf_file);

  struct Parts;  // internal
  explicit BlockModel(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}
  const Parts& parts() const { return *parts_; }

 private:
  std::shared_ptr<const Parts> parts_;
};

// Throws if `draft` cannot draft for `target`, and says what differs.
void check_block_model(const Model& target, const BlockModel& draft);

// DDTree as published: the block drafter alone, in every pass, with its own probabilities and a fixed number of nodes.
struct PlainTree {
  int budget = 15;          // nodes, without the root
  int top_k = 8;            // children of a node; 1 gives a chain
  bool chain_seed = false;  // the likeliest path goes in first, whatever its score
  float temperature = 1;    // of the drafter's logits
};

}  // namespace hunch

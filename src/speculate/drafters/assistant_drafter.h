#pragma once

#include <string>

#include "speculate/drafters/mtp_drafter.h"

namespace hunch {

// Gemma 4's assistant. Its KV cache is a copy of two of the target's, so it leaves out no position, and a guess adds
// none: all nodes of a tree stand where the root does. Like the target's, that cache can only be forked whole.
class AssistantDrafter final : public MtpDrafter, public SavableDrafter {
 public:
  // `format` names what its cache depends on, beside the target.
  AssistantDrafter(MtpStages stages, double relative_cost, std::string format)
      : MtpDrafter(std::move(stages), {"assistant", relative_cost, true}), format_(std::move(format)) {}

  void fork(SequenceId from, SequenceId to, size_t length) override;

  std::string saved_format() const override;
  std::optional<std::string> save(SequenceId sequence, Stretch stretch) override;
  void restore(SequenceId sequence, Stretch stretch, std::string_view bytes) override;

 private:
  NodeId place_below(const Estimate& /*parent*/) const override { return kTip; }
  Logits score(std::span<const Query> queries, Values inputs) override;
  // Appends the logits of the best groups' rows, and those rows' numbers.
  void score_groups(std::span<const float> input, std::span<const float> centroids, Shortlists& lists) const;

  std::string format_;
};

}  // namespace hunch

#pragma once

#include <memory>
#include <vector>

#include "graph/stage.h"

namespace hunch {

// Stages in a row, acting as one: each one's output is the next one's input.
class StageChain final : public SavableStage {
 public:
  explicit StageChain(std::vector<std::unique_ptr<Stage>> stages) : stages_(std::move(stages)) {}

  Pending<Values> extend(std::span<const Segment> segments, Values input) override;
  void commit(SequenceId sequence, NodeId node) override;
  void drop(SequenceId sequence, NodeId node) override;
  void truncate(SequenceId sequence, int length) override;
  void fork(SequenceId from, SequenceId to, int length) override;
  void release(SequenceId sequence) override;
  CacheUse cache_use(Selection sequences) const override;
  std::string saved_format() const override;
  std::string save(SequenceId sequence, Stretch stretch) const override;
  void restore(SequenceId sequence, Stretch stretch, std::string_view bytes) override;
  bool is_exact() const override { return std::ranges::all_of(stages_, &Stage::is_exact); }

 private:
  std::vector<std::unique_ptr<Stage>> stages_;
};

}  // namespace hunch

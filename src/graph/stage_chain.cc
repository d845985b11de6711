#include "graph/stage_chain.h"

#include "base/bytes.h"

namespace hunch {

Pending<Values> StageChain::extend(std::span<const Segment> segments, Values input) {
  for (const auto& stage : stages_) input = stage->extend(segments, std::move(input)).get();
  return ready(std::move(input));
}

void StageChain::commit(SequenceId sequence, NodeId node) {
  for (const auto& stage : stages_) stage->commit(sequence, node);
}

void StageChain::drop(SequenceId sequence, NodeId node) {
  for (const auto& stage : stages_) stage->drop(sequence, node);
}

void StageChain::truncate(SequenceId sequence, int length) {
  for (const auto& stage : stages_) stage->truncate(sequence, length);
}

void StageChain::fork(SequenceId from, SequenceId to, int length) {
  for (const auto& stage : stages_) stage->fork(from, to, length);
}

void StageChain::release(SequenceId sequence) {
  for (const auto& stage : stages_) stage->release(sequence);
}

std::string StageChain::saved_format() const {
  std::string formats;
  for (const auto& stage : stages_) {
    const SavableStage* savable = as_savable(*stage);
    if (savable == nullptr) return {};
    formats += savable->saved_format() + "; ";
  }
  return formats;
}

std::string StageChain::save(SequenceId sequence, Stretch stretch) const {
  std::string bytes;
  for (const auto& stage : stages_) {
    const std::string part = dynamic_cast<const SavableStage&>(*stage).save(sequence, stretch);
    put<uint64_t>(bytes, part.size());
    bytes += part;
  }
  return bytes;
}

void StageChain::restore(SequenceId sequence, Stretch stretch, std::string_view bytes) {
  for (const auto& stage : stages_)
    dynamic_cast<SavableStage&>(*stage).restore(sequence, stretch, take_bytes(bytes, take_number<uint64_t>(bytes)));
}

CacheUse StageChain::cache_use(Selection sequences) const {
  CacheUse total;
  for (const auto& stage : stages_) {
    const CacheUse use = stage->cache_use(sequences);
    total.bytes += use.bytes;
    total.page_bytes += use.page_bytes;
    total.page_positions = use.page_positions;
    total.fresh_pages += use.fresh_pages;
    total.state_bytes += use.fixed_bytes();
  }
  return total;
}

}  // namespace hunch

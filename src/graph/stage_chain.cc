#include "graph/stage_chain.h"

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

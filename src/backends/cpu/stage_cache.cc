#include "backends/cpu/stage_cache.h"

namespace hunch::cpu {

RowStorage StageCache::prepare(const Placement& row) {
  return {&full_.prepare(row), has_windows() ? &sliding_.prepare(row) : nullptr,
          states_.is_empty() ? nullptr : &states_.prepare(row)};
}

void StageCache::finish(std::span<const Placement> rows) {
  for (const Placement& row : rows) {
    if (has_windows() && row.is_committed()) sliding_.slide(row.sequence, row.prefix);
  }
}

void StageCache::promote(SequenceId sequence, std::span<const int> slots, int position, const Kernels& kernels,
                         ThreadPool& pool) {
  full_.promote(sequence, slots, position, pool);
  if (!states_.is_empty()) states_.promote(sequence, slots, position, kernels, pool);
  if (!has_windows()) return;
  sliding_.promote(sequence, slots, position, pool);
  sliding_.slide(sequence, position + static_cast<int>(slots.size()));
}

void StageCache::assign(SequenceId from, SequenceId to, int length) {
  full_.assign(from, to, length);
  if (has_windows()) sliding_.assign(from, to, length);
  if (!states_.is_empty()) states_.assign(from, to, length);
}

void StageCache::forget(SequenceId sequence) {
  full_.forget(sequence);
  sliding_.forget(sequence);
  states_.forget(sequence);
}

void StageCache::save(SequenceId sequence, Stretch stretch, std::string& bytes) const {
  full_.save(sequence, stretch, bytes);
  if (stretch.is_last && has_windows()) sliding_.save(sequence, stretch, bytes);
  if (stretch.is_last && !states_.is_empty()) states_.save(sequence, bytes);
}

void StageCache::restore(SequenceId sequence, Stretch stretch, std::string_view& bytes) {
  full_.restore(sequence, stretch, bytes);
  if (stretch.is_last && has_windows()) sliding_.restore(sequence, stretch, bytes);
  if (stretch.is_last && !states_.is_empty()) states_.restore(sequence, bytes);
}

CacheUse StageCache::use(Selection sequences) const {
  constexpr int kBesideWindow = 4;  // pages: one that it reaches into, a chunk of a prompt, and the drafts
  const size_t pages = full_.pages(sequences);
  return {.bytes =
              pages * full_.page_bytes() + sliding_.pages(sequences) * sliding_.page_bytes() + states_.bytes(sequences),
          .page_bytes = full_.page_bytes(),
          .page_positions = kPagePositions,
          .fresh_pages = full_.fresh_pages() + sliding_.fresh_pages() + states_.fresh_buffers(),
          .sliding_page_bytes = sliding_.page_bytes(),
          .sliding_pages = static_cast<size_t>(ceil_div(sliding_.window(), kPagePositions) + kBesideWindow),
          .state_bytes = states_.bytes_a_sequence(),
          .pages = pages,
          .sequences = full_.sequences(sequences)};
}

}  // namespace hunch::cpu

#include "backends/cpu/weight_store.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/work_queue.h"

namespace hunch::cpu {

const PackedMatrix& WeightStore::request(const gguf::Tensor& tensor) {
  const auto [entry, is_new] =
      entries_.try_emplace({tensor.file.get(), tensor.name}, Entry{tensor, {tensor, kernels_}});
  if (is_new) unloaded_.push_back(&entry->second);
  return entry->second.matrix;
}

void WeightStore::load(ThreadPool& pool) {
  if (unloaded_.empty()) return;
  size_t bytes = 0;
  for (const Entry* entry : unloaded_) bytes += round_up(entry->matrix.bytes(), kCacheLine);
  Buffer memory(bytes);

  std::vector<int> first_panels;  // of each matrix, numbering the panels of all
  int panels = 0;
  std::byte* next = memory.data();
  for (Entry* entry : unloaded_) {
    entry->matrix.place_at(next);
    next += round_up(entry->matrix.bytes(), kCacheLine);
    first_panels.push_back(std::exchange(panels, panels + entry->matrix.panels()));
  }

  WorkQueue queue;
  queue.reset(panels, pool.size());
  pool.run([&](int thread) {
    std::vector<std::byte> rows;
    while (const auto item = queue.take(thread)) {
      const auto index = std::upper_bound(first_panels.begin(), first_panels.end(), *item) - first_panels.begin() - 1;
      auto& [source, matrix] = *unloaded_[index];
      const int panel = *item - first_panels[index];
      const int first_row = panel * matrix.panel_rows();
      rows.resize(std::min(matrix.panel_rows(), matrix.outputs() - first_row) * source.row_bytes());
      source.read_rows(first_row, rows);
      rows.resize(matrix.panel_bytes());
      matrix.pack(panel, rows.data());
    }
  });
  memory_.push_back(std::move(memory));
  unloaded_.clear();
}

}  // namespace hunch::cpu

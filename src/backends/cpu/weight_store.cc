#include "backends/cpu/weight_store.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/work_queue.h"

namespace hunch::cpu {

const PackedMatrix& WeightStore::request(const gguf::Tensor& tensor) {
  std::weak_ptr<Entry>& known = entries_[{tensor.file.get(), tensor.name, tensor.offset, tensor.rows()}];
  std::shared_ptr<Entry> entry = known.lock();
  if (!entry) {
    known = entry = std::make_shared<Entry>(Entry{tensor, {tensor, kernels_}});
    unloaded_.push_back(entry.get());
  }
  requested_.push_back(entry);
  return entry->matrix;
}

WeightStore::Hold WeightStore::load(ThreadPool& pool) {
  Hold hold = std::exchange(requested_, {});
  const std::vector<Entry*> unloaded = std::exchange(unloaded_, {});
  if (unloaded.empty()) return hold;
  size_t bytes = 0;
  for (const Entry* entry : unloaded) bytes += round_up(entry->matrix.bytes(), kCacheLine);
  const auto memory = std::make_shared<Buffer>(bytes);

  std::vector<int> first_panels;  // of each matrix, numbering the panels of all
  int panels = 0;
  std::byte* next = memory->data();
  for (Entry* entry : unloaded) {
    entry->memory = memory;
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
      const gguf::Tensor& source = unloaded[index]->source;
      PackedMatrix& matrix = unloaded[index]->matrix;
      const int panel = *item - first_panels[index];
      const int first_row = panel * matrix.panel_rows();
      rows.resize(std::min(matrix.panel_rows(), matrix.outputs() - first_row) * source.row_bytes());
      source.read_rows(first_row, rows);
      rows.resize(matrix.panel_bytes());
      matrix.pack(panel, rows.data());
    }
  });
  return hold;
}

}  // namespace hunch::cpu

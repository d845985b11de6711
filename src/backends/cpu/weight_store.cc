#include "backends/cpu/weight_store.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/work_queue.h"

namespace hunch::cpu {
namespace {

// Enough to make a read's fixed costs small, and little enough to be verified and packed within the L2 cache.
constexpr size_t kSliceBytes = 256 << 10;

// Neighbouring panels, which are read together.
struct Slice {
  const gguf::Tensor* source;
  PackedMatrix* matrix;
  int first_panel;
  int panels;

  void load(std::vector<std::byte>& scratch) const {
    const int first_row = first_panel * matrix->panel_rows();
    const size_t stored = std::min(panels * matrix->panel_rows(), matrix->outputs() - first_row) * source->row_bytes();
    const size_t padded = panels * matrix->panel_bytes();
    scratch.resize(std::max(scratch.size(), padded));
    source->read_rows(first_row, {scratch.data(), stored});
    std::fill(scratch.data() + stored, scratch.data() + padded, std::byte{0});
    for (int i = 0; i < panels; ++i) matrix->pack(first_panel + i, &scratch[i * matrix->panel_bytes()]);
  }
};

}  // namespace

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

  std::vector<Slice> slices;
  std::byte* next = memory->data();
  for (Entry* entry : unloaded) {
    PackedMatrix& matrix = entry->matrix;
    entry->memory = memory;
    matrix.place_at(next);
    next += round_up(matrix.bytes(), kCacheLine);
    const int step = static_cast<int>(std::max<size_t>(kSliceBytes / matrix.panel_bytes(), 1));
    for (int first = 0; first < matrix.panels(); first += step)
      slices.push_back({&entry->source, &matrix, first, std::min(step, matrix.panels() - first)});
  }

  WorkQueue queue;
  queue.reset(static_cast<int>(slices.size()), pool.size());
  pool.run([&](int thread) {
    std::vector<std::byte> rows;
    while (const auto item = queue.take(thread)) slices[*item].load(rows);
  });
  return hold;
}

}  // namespace hunch::cpu

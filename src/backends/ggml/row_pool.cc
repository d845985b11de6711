#include "backends/ggml/row_pool.h"

#include <algorithm>
#include <numeric>

#include "backends/ggml/program.h"
#include "base/bytes.h"

namespace hunch::ggml {

RowPool::RowPool(Processors& processors, std::vector<Column> columns, int granule)
    : processors_(processors), columns_(std::move(columns)), granule_(granule), stores_(columns_.size()) {
  for (const auto& [type, width] : columns_) row_bytes_ += ggml_row_size(type, width);
}

int RowPool::take() {
  while (first_free_ < holders_.size() && holders_[first_free_] > 0) ++first_free_;
  if (first_free_ == holders_.size()) holders_.push_back(0);
  holders_[first_free_] = 1;
  ++taken_;
  return first_free_++;
}

void RowPool::release(int row) {
  if (--holders_[row] > 0) return;
  first_free_ = std::min(first_free_, row);
  --taken_;
}

// Growing copies the rows and ends the graphs, so it takes more than is needed, if the device has that.
void RowPool::reserve() {
  while (holders_.size() > capacity_ && holders_.back() == 0) holders_.pop_back();
  first_free_ = std::min(first_free_, static_cast<int>(holders_.size()));
  const int needed = round_up(static_cast<int>(holders_.size()), granule_);
  if (needed <= capacity_) return;
  const int spare =
      static_cast<int>(std::min<size_t>(capacity_, processors_.setup().spare_bytes / std::max<size_t>(row_bytes_, 1)));
  try {
    resize(needed + spare / granule_ * granule_);
  } catch (const Error&) {
    resize(needed);
  }
}

// One tensor at a time, so that little memory is needed twice.
void RowPool::resize(int rows) {
  ++generation_;
  const int before = std::exchange(capacity_, std::min(capacity_, rows));  // what all tensors have, should this fail
  if (rows < before) holders_.resize(rows);
  for (size_t index = 0; index < columns_.size(); ++index) {
    const auto [type, width] = columns_[index];
    Store larger{new_context(3)};
    ggml_context* c = larger.context.get();
    larger.tensor = ggml_new_tensor_2d(c, type, width, rows);
    larger.buffer = processors_.allocate(c, processors_.memory(), "cache");
    ggml_backend_buffer_clear(larger.buffer.get(), 0);  // a masked row must not be NaN
    if (capacity_ > 0) {
      const auto kept = [&, count = width](ggml_tensor* whole) {
        ggml_tensor* view = ggml_view_2d(c, whole, count, capacity_, whole->nb[1], 0);
        ggml_backend_view_init(view);
        return view;
      };
      ggml_backend_tensor_copy(kept(stores_[index].tensor), kept(larger.tensor));
    }
    stores_[index] = std::move(larger);
  }
  capacity_ = rows;
  holders_.resize(rows);
}

std::vector<int> RowPool::exchange(std::span<const std::pair<int, int>> pairs) {
  std::vector<int> moved(capacity_);
  std::iota(moved.begin(), moved.end(), 0);
  constexpr size_t kPairsAtOnce = 1024;  // bounds the working memory
  for (; !pairs.empty(); pairs = pairs.subspan(std::min(pairs.size(), kPairsAtOnce))) {
    const auto batch = pairs.first(std::min(pairs.size(), kPairsAtOnce));
    std::vector<int32_t> from;
    std::vector<int64_t> to;
    for (const auto& [a, b] : batch) {
      from.insert(from.end(), {a, b});
      to.insert(to.end(), {b, a});
    }
    Feeds feeds;
    feeds.add("from", std::move(from));
    feeds.add("to", std::move(to));
    Program program(processors_, feeds, 4 * stores_.size());
    for (const Store& store : stores_) {
      ggml_tensor* rows = ggml_get_rows(program.context(), store.tensor, program.input("from"));
      program.compute(ggml_set_rows(program.context(), store.tensor, rows, program.input("to")));
    }
    program.run(feeds);
    for (const auto& [a, b] : batch) {
      std::swap(holders_[a], holders_[b]);
      std::swap(moved[a], moved[b]);
    }
    first_free_ = 1;
  }
  return moved;
}

void RowPool::trim(const std::function<void(const std::vector<int>& moved)>& renumber) {
  const int kept = round_up(static_cast<int>(taken_) + 1, granule_);
  if (holders_.size() > capacity_ || kept >= capacity_ ||
      (capacity_ - kept) * row_bytes_ <= 2 * processors_.setup().spare_bytes)
    return;
  std::vector<std::pair<int, int>> pairs;
  for (int low = 0, high = kept; high < capacity_; ++high) {
    if (holders_[high] == 0) continue;
    while (holders_[low] > 0) ++low;
    pairs.emplace_back(low++, high);
  }
  renumber(exchange(pairs));
  resize(kept);
}

template <class Copy>
void RowPool::for_each_run(std::span<const int> rows, Copy copy) const {
  for (const Store& store : stores_) {
    for (size_t first = 0, end = 1; first < rows.size(); first = end++) {
      while (end < rows.size() && rows[end] == rows[end - 1] + 1) ++end;
      copy(store.tensor, rows[first] * store.tensor->nb[1], (end - first) * store.tensor->nb[1]);
    }
  }
}

void RowPool::read(std::span<const int> rows, std::string& bytes) const {
  for_each_run(rows, [&](const ggml_tensor* tensor, size_t offset, size_t size) {
    bytes.resize(bytes.size() + size);
    ggml_backend_tensor_get(tensor, &bytes[bytes.size() - size], offset, size);
  });
}

void RowPool::write(std::span<const int> rows, std::string_view& bytes) {
  // All or nothing: stray bytes could be NaN, which no mask hides.
  std::string_view own = take_bytes(bytes, rows.size() * row_bytes_);
  reserve();
  for_each_run(rows, [&](ggml_tensor* tensor, size_t offset, size_t size) {
    ggml_backend_tensor_set(tensor, take_bytes(own, size).data(), offset, size);
  });
}

}  // namespace hunch::ggml

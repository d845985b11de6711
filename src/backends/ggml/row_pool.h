#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "backends/ggml/processors.h"

namespace hunch::ggml {

// Tensors on the device whose rows share one numbering, such as the keys and the values of all layers. Rows are
// counted references, so sequences share them. The tensors grow as rows are taken.
class RowPool {
 public:
  static constexpr int kBlank = 0;  // a row that is never taken, and starts as zeros

  struct Column {
    ggml_type type;
    int64_t width;
  };

  // It always has a multiple of `granule` rows.
  RowPool(Processors& processors, std::vector<Column> columns, int granule);

  // The lowest that is free, with arbitrary but finite contents. It exists after the next `reserve`.
  int take();
  void hold(int row) { ++holders_[row]; }
  void release(int row);
  int holders(int row) const { return holders_[row]; }

  // Throws if the device is full.
  void reserve();
  // Exchanges contents and holders, on the device. No row may appear twice. Returns each row's new number.
  std::vector<int> exchange(std::span<const std::pair<int, int>> pairs);
  // Gives memory back if much of it is unused, since the other pools may need it. `renumber` hears of rows that move.
  void trim(const std::function<void(const std::vector<int>& moved)>& renumber);

  // Append the rows' contents, and take them from the front of `bytes`.
  void read(std::span<const int> rows, std::string& bytes) const;
  void write(std::span<const int> rows, std::string_view& bytes);

  ggml_tensor* tensor(int column) const { return stores_[column].tensor; }
  int capacity() const { return capacity_; }
  // Counts the times that the tensors were replaced, which ends all graphs over them.
  size_t generation() const { return generation_; }
  size_t taken() const { return taken_; }
  size_t row_bytes() const { return row_bytes_; }

 private:
  struct Store {
    ggml_context_ptr context;
    ggml_backend_buffer_ptr buffer;
    ggml_tensor* tensor = nullptr;
  };

  void resize(int rows);
  template <class Copy>
  void for_each_run(std::span<const int> rows, Copy copy) const;

  Processors& processors_;
  std::vector<Column> columns_;
  int granule_;
  size_t row_bytes_ = 0;
  std::vector<Store> stores_;
  std::vector<int> holders_ = {1};
  int first_free_ = 1;  // no lower one is
  size_t taken_ = 0;
  int capacity_ = 0;
  size_t generation_ = 0;
};

}  // namespace hunch::ggml

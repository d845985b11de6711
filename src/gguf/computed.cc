#include "gguf/computed.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <future>
#include <utility>

#include "base/arithmetic.h"

namespace hunch::gguf {
namespace {

// As Tensor::read_rows.
using ReadRows = std::function<void(int64_t first_row, std::span<std::byte> out)>;

// Holds one tensor, from offset 0.
class ComputedFile final : public InputFile {
 public:
  ComputedFile(const TensorInfo& info, std::shared_ptr<const InputFile> source, ReadRows read_rows)
      : InputFile(source->path(), Unopened()),
        source_(std::move(source)),
        read_rows_(std::move(read_rows)),
        row_bytes_(info.row_bytes()),
        size_(info.bytes()) {}

  uint64_t size() const override { return size_; }
  bool has_changed() const override { return source_->has_changed(); }

  void read(uint64_t offset, std::span<std::byte> out) const override {
    const auto first_row = static_cast<int64_t>(offset / row_bytes_);
    const uint64_t skipped = offset % row_bytes_;
    if (skipped == 0 && out.size() % row_bytes_ == 0) return read_rows_(first_row, out);
    std::vector<std::byte> rows(round_up(skipped + out.size(), row_bytes_));
    read_rows_(first_row, rows);
    std::memcpy(out.data(), rows.data() + skipped, out.size());
  }

 private:
  std::shared_ptr<const InputFile> source_;
  ReadRows read_rows_;
  uint64_t row_bytes_;
  uint64_t size_;
};

Tensor computed(const TensorInfo& info, const Tensor& source, ReadRows read_rows) {
  return {info, std::make_shared<const ComputedFile>(info, source.file, std::move(read_rows))};
}

}  // namespace

Tensor reshaped(Tensor tensor, std::string name, std::vector<int64_t> shape) {
  tensor.name = std::move(name);
  tensor.shape = std::move(shape);
  return tensor;
}

Tensor every_second_row(const Tensor& tensor, int first) {
  const TensorInfo half{tensor.name, tensor.type, {tensor.width(), tensor.rows() / 2}};
  return computed(half, tensor, [tensor, first](int64_t first_row, std::span<std::byte> out) {
    const size_t row = tensor.row_bytes();
    std::vector<std::byte> both(2 * out.size());  // one read, since rows are short
    tensor.read_rows(2 * first_row, both);
    for (size_t at = 0; at < out.size(); at += row) std::memcpy(&out[at], &both[2 * at + first * row], row);
  });
}

Tensor stacked(std::vector<Tensor> matrices) {
  const Tensor first = matrices.front();
  const TensorInfo all{first.name, first.type, {first.width(), first.rows(), std::ssize(matrices)}};
  return computed(all, first, [matrices = std::move(matrices)](int64_t row, std::span<std::byte> out) {
    const int64_t rows = matrices.front().rows();
    for (; !out.empty(); row += rows - row % rows) {
      const Tensor& matrix = matrices[row / rows];
      const size_t bytes = std::min<size_t>(out.size(), (rows - row % rows) * matrix.row_bytes());
      matrix.read_rows(row % rows, out.first(bytes));
      out = out.subspan(bytes);
    }
  });
}

Tensor plus_one(const Tensor& tensor) {
  const TensorInfo floats{tensor.name, TensorType::f32, tensor.shape};
  return computed(floats, tensor, [tensor](int64_t first_row, std::span<std::byte> out) {
    const auto rows = static_cast<int64_t>(out.size() / sizeof(float)) / tensor.width();
    std::vector<float> values = tensor.slice(first_row, rows).read_floats();
    for (float& value : values) value += 1;
    std::ranges::copy(std::as_bytes(std::span(values)), out.begin());
  });
}

Tensor transposed(const Tensor& matrix) {
  // Deferred, so that opening a file reads nothing, and shared, since threads read their rows at once.
  const std::shared_future numbers =
      std::async(std::launch::deferred, [matrix] { return matrix.read_floats(); }).share();
  const int64_t width = matrix.rows(), rows = matrix.width();
  return computed(
      {matrix.name, TensorType::f32, {width, rows}}, matrix, [=](int64_t first_row, std::span<std::byte> out) {
        const std::vector<float>& all = numbers.get();
        for (size_t i = 0; i < out.size() / sizeof(float); ++i)
          std::memcpy(&out[i * sizeof(float)], &all[i % width * rows + first_row + i / width], sizeof(float));
      });
}

Tensor with_standard_nibbles(const Tensor& tensor) {
  return computed(tensor, tensor, [tensor](int64_t first_row, std::span<std::byte> out) {
    constexpr int kHalf = 8;  // of a block's 16 bytes of codes, which follow one of exponent
    constexpr std::byte kLow{0x0f}, kHigh{0xf0};
    tensor.read_rows(first_row, out);
    for (size_t codes = 1; codes < out.size(); codes += 2 * kHalf + 1) {
      std::array<std::byte, size_t{2} * kHalf> pairs{};
      std::memcpy(pairs.data(), &out[codes], pairs.size());
      for (size_t i = 0; i < kHalf; ++i) {
        out[codes + 2 * i] = (pairs[i] & kLow) | pairs[i + kHalf] << 4;
        out[codes + 2 * i + 1] = pairs[i] >> 4 | (pairs[i + kHalf] & kHigh);
      }
    }
  });
}

}  // namespace hunch::gguf

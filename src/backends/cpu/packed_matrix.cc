#include "backends/cpu/packed_matrix.h"

#include <algorithm>
#include <cstring>

namespace hunch::cpu {
namespace {

using gguf::TensorType;

// Packing and unpacking are the same copy in opposite directions. `flip` has the type that the piece is copied as.
template <class Word>
void copy_piece(const std::byte* from, std::byte* to, Word flip) {
  Word word;
  std::memcpy(&word, from, sizeof word);
  word ^= flip;
  std::memcpy(to, &word, sizeof word);
}

}  // namespace

const QuantizedKernels* quantized_kernels(const Kernels& kernels, TensorType type) {
  return type == TensorType::q8_0 ? &kernels.q8_0 : type == TensorType::q4_0 ? &kernels.q4_0 : nullptr;
}

PackedMatrix::PackedMatrix(const gguf::TensorInfo& tensor, const Kernels& kernels)
    : type_(tensor.type),
      inputs_(static_cast<int>(tensor.width())),
      outputs_(static_cast<int>(tensor.rows())),
      panel_rows_(quantized_kernels(kernels, type_) != nullptr ? kernels.panel_rows : kFloatPanelRows),
      row_bytes_(tensor.row_bytes()),
      panel_plane_bytes_(panel_rows_ * (row_bytes_ - blocks() * sizeof(uint16_t)) / kPlanes) {}

// Calls copy(offset in the stored rows, offset in the matrix, bits to flip) for each piece of some rows of a panel.
template <class Copy>
void PackedMatrix::for_each_piece(int panel, int first_row, int rows, Copy copy) const {
  const size_t row_bytes = row_bytes_;
  // Copies the same piece of each row, so that packing writes in order.
  const auto across_rows = [=](size_t stored, size_t packed, auto flip) {
    for (size_t row = 0; row < rows; ++row)
      copy(stored + row * row_bytes, packed + (first_row + row) * sizeof flip, flip);
  };
  const auto floats = [&](auto zero) {
    using contract::kLanes;
    for (size_t row = first_row; row < first_row + rows; ++row) {
      const size_t start = panel * panel_bytes() + row / kLanes * kLanes * row_bytes + row % kLanes * sizeof zero;
      for (size_t at = 0; at < row_bytes; at += sizeof zero)
        copy((row - first_row) * row_bytes + at, start + at * kLanes, zero);
    }
  };
  const auto blocks = [&]<class Block>(Block, uint32_t flip) {
    const size_t stride = plane_stride();
    size_t values = panel * panel_plane_bytes_;
    size_t scales = reinterpret_cast<const std::byte*>(quantized_panel(panel).scales) - data_;
    for (size_t block = 0; block < row_bytes; block += sizeof(Block), scales += panel_rows_ * sizeof(uint16_t)) {
      across_rows(block, scales, uint16_t{0});
      for (size_t at = sizeof(uint16_t); at < sizeof(Block); values += panel_rows_ * kGroupBytes) {
        for (int plane = 0; plane < kPlanes; ++plane, at += kGroupBytes)
          across_rows(block + at, values + plane * stride, flip);
      }
    }
  };
  switch (type_) {
    case TensorType::q8_0:
      return blocks(gguf::BlockQ8_0{}, 0x80808080);  // adds 128 to each value
    case TensorType::q4_0:
      return blocks(gguf::BlockQ4_0{}, 0);
    case TensorType::f32:
      return floats(uint32_t{0});
    case TensorType::f16:
    case TensorType::bf16:
      return floats(uint16_t{0});
  }
}

void PackedMatrix::pack(int index, const std::byte* rows) {
  for_each_piece(index, 0, panel_rows_, [rows, data = data_](size_t stored, size_t packed, auto flip) {
    copy_piece(rows + stored, data + packed, flip);
  });
}

void PackedMatrix::unpack_row(int row, float* out) const {
  std::vector<std::byte> bytes(row_bytes_);
  for_each_piece(row / panel_rows_, row % panel_rows_, 1,
                 [&](size_t stored, size_t packed, auto flip) { copy_piece(data_ + packed, &bytes[stored], flip); });
  gguf::format_of(type_).decode(bytes.data(), {out, static_cast<size_t>(inputs_)});
}

}  // namespace hunch::cpu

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
      row_bytes_(tensor.row_bytes()) {}

// Calls copy(offset in the stored row, offset in the panel, bits to flip) for each piece of a row of a panel.
template <class Copy>
void PackedMatrix::for_each_piece(int row, Copy copy) const {
  const size_t panel_rows = panel_rows_;
  const size_t row_bytes = row_bytes_;
  const auto floats = [&](auto zero) {
    const size_t start = row / contract::kLanes * contract::kLanes * row_bytes + row % contract::kLanes * sizeof zero;
    for (size_t stored = 0; stored < row_bytes; stored += sizeof zero)
      copy(stored, start + stored * contract::kLanes, zero);
  };
  const auto blocks = [&]<class Block>(Block, uint32_t flip) {
    for (size_t block = 0; block < row_bytes; block += sizeof(Block)) {
      copy(block, block * panel_rows + row * sizeof(uint16_t), uint16_t{0});
      for (size_t group = sizeof(uint16_t); group < sizeof(Block); group += kGroupBytes) {
        copy(block + group, (block + group) * panel_rows + row * kGroupBytes, flip);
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
  std::byte* panel = data_ + index * panel_bytes();
  for (int row = 0; row < panel_rows_; ++row, rows += row_bytes_) {
    for_each_piece(row,
                   [=](size_t stored, size_t packed, auto flip) { copy_piece(rows + stored, panel + packed, flip); });
  }
}

void PackedMatrix::unpack_row(int row, float* out) const {
  const std::byte* from = panel(row / panel_rows_);
  std::vector<std::byte> bytes(row_bytes_);
  for_each_piece(row % panel_rows_,
                 [&](size_t stored, size_t packed, auto flip) { copy_piece(from + packed, &bytes[stored], flip); });
  gguf::format_of(type_).decode(bytes.data(), {out, static_cast<size_t>(inputs_)});
}

}  // namespace hunch::cpu

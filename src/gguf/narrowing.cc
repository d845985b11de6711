// Reading Q8_0 as Q5_0. It works on the codes, so it adds little to the time that loading takes.

#include <algorithm>
#include <array>
#include <cstring>

#include "base/half.h"
#include "gguf/reader.h"
#include "gguf/types/bits.h"

namespace hunch::gguf {
namespace {

constexpr size_t kWideBlockBytes = 34;
constexpr size_t kNarrowBlockBytes = 22;

// As in Q5_0's own encoder, the extreme weight gets the lowest level, which has no opposite.
void narrow_block(const uint8_t* __restrict wide, uint8_t* __restrict narrow) {
  std::array<int8_t, kQuantBlock> levels{};
  std::memcpy(levels.data(), wide + 2, kQuantBlock);
  int8_t lowest = 0;
  for (const int8_t level : levels) lowest = std::min(lowest, level);
  const int16_t factor = lowest <= -127 ? 129 : -129;  // 16 / 127, in 1,024ths
  std::array<uint8_t, kQuantBlock> codes{};
  for (int i = 0; i < kQuantBlock; ++i) {
    const auto scaled = static_cast<uint16_t>(levels[i] * factor + 16 * 1024 + 512);
    codes[i] = std::min<uint8_t>(scaled >> 10, 31);
  }

  write(narrow, float_to_f16(f16_to_float(read<uint16_t>(wide)) * (factor > 0 ? 127.0f / 16 : -127.0f / 16)));
  for (int i = 0; i < 4; ++i)  // the product gathers one bit of each byte
    narrow[2 + i] = (read<uint64_t>(&codes[8 * i]) >> 4 & 0x0101010101010101) * 0x0102040810204080 >> 56;
  for (int i = 0; i < 16; ++i) narrow[6 + i] = (codes[i] & 15) | codes[i + 16] << 4;
}

}  // namespace

void Tensor::read_rows(int64_t first_row, std::span<std::byte> out) const {
  const uint64_t start = offset + first_row * stored_row_bytes();
  if (!is_narrowed) return file->read(start, out);
  const size_t blocks = out.size() / kNarrowBlockBytes;
  std::vector<uint8_t> wide(blocks * kWideBlockBytes);
  file->read(start, std::as_writable_bytes(std::span(wide)));
  for (size_t block = 0; block < blocks; ++block)
    narrow_block(&wide[block * kWideBlockBytes], reinterpret_cast<uint8_t*>(&out[block * kNarrowBlockBytes]));
}

Reader Reader::narrowed() const {
  Reader copy = *this;
  for (Tensor& tensor : copy.tensors_) {
    if (tensor.type != TensorType::q8_0 || tensor.shape.size() != 2) continue;
    tensor.type = TensorType::q5_0;
    tensor.is_narrowed = true;
  }
  return copy;
}

}  // namespace hunch::gguf

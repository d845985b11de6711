#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <vector>

#include "gguf/metadata.h"
#include "gguf/tensor_type.h"

// What the reader and the writer both know about the container.
namespace hunch::gguf {

static_assert(std::endian::native == std::endian::little, "GGUF is read in place as little-endian");

inline constexpr uint32_t kMagic = 0x46554747;  // "GGUF"
inline constexpr uint32_t kVersion = 3;
inline constexpr int kDefaultAlignment = 32;

struct TensorInfo {
  std::string name;
  TensorType type;
  std::vector<int64_t> shape;  // innermost first, so a matrix is {inputs, outputs}

  int64_t width() const { return shape[0]; }
  int64_t rows() const {
    int64_t count = 1;
    for (size_t axis = 1; axis < shape.size(); ++axis) count *= shape[axis];
    return count;
  }
  size_t row_bytes() const { return format_of(type).row_bytes(width()); }
  uint64_t bytes() const { return rows() * row_bytes(); }
};

// Tensor data starts at multiples of this.
inline int alignment_of(const Metadata& metadata) {
  return metadata.bounded("general.alignment", 1, 1 << 24, kDefaultAlignment);
}

// Calls `visit` with a zero of the C++ type that stores `type`. Returns false if that is no number type.
template <class Visitor>
bool visit_number_type(ValueType type, Visitor visit) {
  const auto as = [&](auto zero) {
    visit(zero);
    return true;
  };
  switch (type) {
    case ValueType::u8:
    case ValueType::boolean:
      return as(uint8_t{});
    case ValueType::i8:
      return as(int8_t{});
    case ValueType::u16:
      return as(uint16_t{});
    case ValueType::i16:
      return as(int16_t{});
    case ValueType::u32:
      return as(uint32_t{});
    case ValueType::i32:
      return as(int32_t{});
    case ValueType::u64:
      return as(uint64_t{});
    case ValueType::i64:
      return as(int64_t{});
    case ValueType::f32:
      return as(float{});
    case ValueType::f64:
      return as(double{});
    default:
      return false;
  }
}

}  // namespace hunch::gguf

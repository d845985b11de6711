#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "gguf/coding.h"
#include "gguf/grid.h"

namespace hunch::gguf {

// GGUF's ids. A file may hold any other value; see `find_format`.
enum class TensorType : uint32_t {
  f32 = 0,
  f16 = 1,
  q4_0 = 2,
  q4_1 = 3,
  q5_0 = 6,
  q5_1 = 7,
  q8_0 = 8,
  q2_k = 10,
  q3_k = 11,
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  iq2_xxs = 16,
  iq2_xs = 17,
  iq3_xxs = 18,
  iq1_s = 19,
  iq4_nl = 20,
  iq3_s = 21,
  iq2_s = 22,
  iq4_xs = 23,
  bytes = 24,  // only in safetensors, for packed weights and their exponents
  i32 = 26,    // only for kExpertIds
  i64 = 27,    // only for kTokenIds
  iq1_m = 29,
  bf16 = 30,
  mxfp4 = 39,
  nvfp4 = 40,
  f8_e4m3 = 43,  // read only from safetensors
};

// The tensor that lists a reduced vocabulary. Its ids are read as floats, which hold them exactly.
inline constexpr std::string_view kTokenIds = "d2t";
// How the names of the tables from tokens to their experts end.
inline constexpr std::string_view kExpertIds = "ffn_gate_tid2eid.weight";

// How one tensor type stores a row, which is whole blocks. Each family of types is one file in types/.
struct Format {
  TensorType type;
  std::string_view name;
  int block_weights;
  int block_bytes;

  // A quantised type has a coding, and takes one block apart into a Codes for each 32 weights. Any bytes are valid.
  std::optional<CodingId> coding_id;
  void (*split_block)(const uint8_t* block, Codes* out) = nullptr;
  // A float type widens a row, which must be aligned as its numbers need.
  void (*widen)(const std::byte* row, std::span<float> out) = nullptr;
  // Null for a type that hunch does not write.
  void (*encode)(std::span<const float> row, std::byte* out) = nullptr;
  const Grid* grid = nullptr;  // of a type with the grid coding

  int coding_index() const { return static_cast<int>(coding_id.value_or(CodingId::grid)); }
  const Coding& coding() const { return kCodings[coding_index()]; }
  size_t row_bytes(size_t width) const { return width / block_weights * block_bytes; }
  void split(const std::byte* row, std::span<Codes> out) const;
  void decode(const std::byte* row, std::span<float> out) const;
};

// Those of weights.
std::span<const Format* const> all_formats();
// Null for a type that hunch cannot read.
const Format* find_format(TensorType type);
// `type` must be one that hunch reads.
const Format& format_of(TensorType type);

// "Q8_0", or "type 99" for an id that GGUF does not define.
std::string type_name(TensorType type);

// The numbers in Codes' formula.
inline int level_of(const Coding& coding, uint8_t code) {
  return (coding.table == Table::none ? code : kTables[static_cast<int>(coding.table)][code]) - coding.offset;
}
float run_scale(const Coding& coding, const Codes& codes, int run);
float run_minimum(const Codes& codes, int run);
// Writes 32 weights.
void decode_codes(const Coding& coding, const Codes& codes, float* out);

}  // namespace hunch::gguf

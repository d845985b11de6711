#include "support/random_blocks.h"

#include <array>

namespace hunch::test {
namespace {

// Draws bytes until their scales happen to be sensible.
std::vector<std::byte> random_block(Random& random, const gguf::Format& format, float magnitude, bool has_any_bits) {
  std::vector<std::byte> block(format.block_bytes);
  std::vector<float> weights(format.block_weights);
  while (true) {
    const int fill = std::array{-1, -1, 0, 0xff, 0x80}[random.below(5)];
    for (std::byte& byte : block)
      byte = static_cast<std::byte>(fill < 0 || random.one_in(10) ? random.below(256) : fill);
    // The scales of NVFP4 have seven bits, and GPUs look them up in a table of that size.
    for (int scale = 0; !has_any_bits && format.type == gguf::TensorType::nvfp4 && scale < 4; ++scale)
      block[scale] &= std::byte{0x7f};
    format.decode(block.data(), weights);
    float squares = 0;
    for (const float weight : weights) squares += weight * weight;
    const float ratio = squares / static_cast<float>(weights.size()) / (magnitude * magnitude);
    if (ratio > 0.05f && ratio < 4) return block;
  }
}

}  // namespace

std::vector<std::byte> random_blocks(Random& random, gguf::TensorType type, size_t weights, float magnitude,
                                     bool has_any_bits) {
  const gguf::Format& format = gguf::format_of(type);
  std::array<std::vector<std::byte>, 48> kinds;
  std::vector<std::byte> bytes;
  while (bytes.size() < format.row_bytes(weights)) {
    std::vector<std::byte>& block = kinds[random.below(kinds.size())];
    if (block.empty()) block = random_block(random, format, magnitude, has_any_bits);
    bytes.insert(bytes.end(), block.begin(), block.end());
  }
  return bytes;
}

}  // namespace hunch::test

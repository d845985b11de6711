#include <cmath>
#include <cstring>
#include <fstream>
#include <random>

#include "base/error.h"
#include "base/hash.h"
#include "gguf/reader.h"
#include "jobs.h"

namespace hunch::kit {
namespace {

constexpr size_t kSupplyBlocks = 1024;

// Blocks for a matrix that keeps the size of its input. So every layer counts, and its rounding reaches the logits.
std::vector<std::byte> supply_for(const gguf::Tensor& tensor) {
  const gguf::Format& format = gguf::format_of(tensor.type);
  if (format.encode == nullptr) fail(ErrorKind::unsupported, "cannot make weights of type {}", format.name);
  std::mt19937 random(tensor.width());
  std::normal_distribution<float> normal(0, 1 / std::sqrt(static_cast<float>(tensor.width())));
  std::vector<float> weights(kSupplyBlocks * format.block_weights);
  for (float& weight : weights) weight = tensor.rows() == 1 ? 1 : normal(random);  // a norm's are ones
  std::vector<std::byte> blocks(format.row_bytes(weights.size()));
  format.encode(weights, blocks.data());
  return blocks;
}

}  // namespace

uint64_t size_of_outlined(const std::filesystem::path& outline) {
  std::ifstream file(outline, std::ios::binary);
  uint64_t size = 0;
  file.seekg(-static_cast<int>(sizeof size), std::ios::end).read(reinterpret_cast<char*>(&size), sizeof size);
  if (!file) fail(ErrorKind::not_found, "cannot read {}", outline.string());
  return size;
}

void write_outlined(const std::filesystem::path& outline, const std::filesystem::path& model) {
  const std::string header = text_of(outline);
  std::ofstream file(model, std::ios::binary);
  file.write(header.data(), static_cast<std::streamsize>(header.size() - sizeof(uint64_t))).flush();
  resize_file(model, size_of_outlined(outline));
  const gguf::Reader reader(model);

  // Encoding billions of weights would take minutes. So each block is drawn from a supply, and no two rows are equal.
  std::map<std::tuple<gguf::TensorType, int64_t, bool>, std::vector<std::byte>> supplies;
  std::vector<char> chunk(1 << 20);
  uint64_t draws = 0;
  for (const gguf::Tensor& tensor : reader.tensors()) {
    std::vector<std::byte>& supply = supplies[{tensor.type, tensor.width(), tensor.rows() == 1}];
    if (supply.empty()) supply = supply_for(tensor);
    const size_t block = supply.size() / kSupplyBlocks;
    file.seekp(static_cast<std::streamoff>(tensor.offset));
    for (uint64_t left = tensor.bytes(); left > 0 && file;) {
      const size_t size = std::min<uint64_t>(left, chunk.size() / block * block);
      for (size_t at = 0; at < size; at += block)
        std::memcpy(&chunk[at], &supply[mix_bits(++draws) % kSupplyBlocks * block], block);
      file.write(chunk.data(), static_cast<std::streamsize>(size));
      left -= size;
    }
  }
  if (!file.flush()) fail(ErrorKind::io, "cannot write the model: {}", std::strerror(errno));
}

}  // namespace hunch::kit

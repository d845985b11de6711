#include "runtime/model_pieces.h"

#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"
#include "distributed/ring/wire_limits.h"
#include "gguf/tokenizer_keys.h"
#include "gguf/writer.h"
#include "hub/digest.h"

namespace hunch {

ModelPieces::ModelPieces(const gguf::Reader& file, RememberedHashes& hashes)
    : tensors_(file.tensors()), hashes_(hashes) {
  gguf::Metadata keys;
  for (const auto& [key, value] : file.metadata().entries()) {
    // By that one key, the reader knows a file that hunch converted from one of Ollama's.
    if (!key.starts_with("tokenizer.") || key == gguf::tokenizer_keys::kMergeOrder) keys.set(key, value);
  }
  keys.set_u32("general.alignment", ring::kPieceBytes);
  header_ = gguf::header_of(keys, std::vector<gguf::TensorInfo>(tensors_.begin(), tensors_.end()));
  const auto pieces_of = [](uint64_t bytes) { return static_cast<uint32_t>(ceil_div(bytes, ring::kPieceBytes)); };
  starts_ = {pieces_of(header_.size())};
  for (const gguf::Tensor& tensor : tensors_) starts_.push_back(starts_.back() + pieces_of(tensor.bytes()));
}

// The header, and the single numbers that scale matrices or layers, of which a file may have thousands.
std::vector<uint32_t> ModelPieces::first_needed() const {
  std::vector<uint32_t> indices(starts_.front());
  std::iota(indices.begin(), indices.end(), 0);
  for (size_t i = 0; i < tensors_.size() && indices.size() < ring::kMaxFirstPieces; ++i) {
    if (tensors_[i].rows() * tensors_[i].width() == 1) indices.push_back(starts_[i]);
  }
  return indices;
}

ModelPieces::Place ModelPieces::place_of(uint32_t index) const {
  const auto next = std::ranges::upper_bound(starts_, index);
  if (next == starts_.begin()) return {nullptr, uint64_t{index} * ring::kPieceBytes};
  return {&tensors_.at(next - starts_.begin() - 1), uint64_t{index - next[-1]} * ring::kPieceBytes};
}

uint32_t ModelPieces::size_of(uint32_t index) const {
  const auto [tensor, offset] = place_of(index);
  const uint64_t bytes = tensor != nullptr ? tensor->bytes() : header_.size();
  return static_cast<uint32_t>(std::min<uint64_t>(ring::kPieceBytes, bytes - offset));
}

std::string ModelPieces::digest_of(uint32_t index) {
  const auto compute = [&] {
    std::string bytes(size_of(index), '\0');
    read(index, 0, std::as_writable_bytes(std::span(bytes)));
    return hub::Digest(hub::Digest::Algorithm::sha256).add(bytes).finish();
  };
  const Place place = place_of(index);
  if (place.tensor == nullptr) return compute();
  return hashes_.get(fmt::format("piece {} {} {}", place.offset, size_of(index), place.tensor->name),
                     ring::kDigestDigits, compute);
}

void ModelPieces::read(uint32_t index, uint32_t offset, std::span<std::byte> out) const {
  const auto [tensor, start] = place_of(index);
  if (tensor != nullptr) return tensor->file->read(tensor->offset + start + offset, out);
  std::memcpy(out.data(), &header_[start + offset], out.size());
}

}  // namespace hunch

#pragma once

#include "distributed/ring/pieces.h"
#include "gguf/reader.h"
#include "runtime/remembered_hashes.h"

namespace hunch {

// A model as the pieces that a coordinator sends. They are made from what the reader shows, so a stage never learns
// whether the file was split, or in one of Ollama's forms. The header leaves out the tokenizer and the templates.
class ModelPieces final : public ring::PieceSource {
 public:
  // Both must outlive it.
  ModelPieces(const gguf::Reader& file, RememberedHashes& hashes);

  uint32_t count() const override { return starts_.back(); }
  std::vector<uint32_t> first_needed() const override;
  uint32_t size_of(uint32_t index) const override;
  std::string digest_of(uint32_t index) override;
  void read(uint32_t index, uint32_t offset, std::span<std::byte> out) const override;

 private:
  struct Place {
    const gguf::Tensor* tensor;  // null for the header
    uint64_t offset;             // within it
  };
  Place place_of(uint32_t index) const;

  const std::vector<gguf::Tensor>& tensors_;
  RememberedHashes& hashes_;
  std::string header_;
  std::vector<uint32_t> starts_;  // each tensor's first piece, and then the number of pieces
};

}  // namespace hunch

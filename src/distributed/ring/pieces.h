#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

// A model as a stage without one sees it: a GGUF file whose header and tensors each start on a multiple of kPieceBytes
// (wire_limits.h). Piece i is what the file holds from i * kPieceBytes on, without the padding. So no piece has parts
// of two tensors, and a tensor's pieces are the same under every cut.
namespace hunch::ring {

struct Piece {
  uint32_t index;
  uint32_t size;
  std::string digest;  // SHA-256, in hexadecimal

  bool operator==(const Piece&) const = default;
};

// The coordinator's model in that form. Thread-safe.
class PieceSource {
 public:
  virtual ~PieceSource() = default;

  virtual uint32_t count() const = 0;
  // The pieces that opening the model is sure to read. A stage asks for them together, which saves round trips.
  virtual std::vector<uint32_t> first_needed() const = 0;
  virtual uint32_t size_of(uint32_t index) const = 0;
  // These two throw if the model's file cannot be read.
  virtual std::string digest_of(uint32_t index) = 0;
  virtual void read(uint32_t index, uint32_t offset, std::span<std::byte> out) const = 0;
};

}  // namespace hunch::ring

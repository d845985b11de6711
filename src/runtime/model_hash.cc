#include "runtime/model_hash.h"

#include <fmt/format.h>

#include "base/hash.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

template <class T>
uint64_t hash_items(const std::vector<T>& items, uint64_t seed) {
  if constexpr (std::is_arithmetic_v<T>) {
    return hash_bytes({reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)}, seed);
  } else {
    for (const T& item : items) seed = hash_bytes(item, seed);
    return seed;
  }
}

uint64_t hash_of_ropes(const Graph& graph) {
  uint64_t hash = 0;
  for (const Rope& rope : graph.ropes()) {
    hash = hash_items(rope.frequencies, hash);
    if (!rope.long_frequencies.empty()) hash = hash_items(rope.long_frequencies, hash);
  }
  return hash;
}

}  // namespace

uint64_t hash_of_header(const gguf::Reader& file) {
  uint64_t hash = 0;
  for (const auto& [key, value] : file.metadata().entries()) {
    if (key.starts_with("split.")) continue;
    const uint64_t seed = hash_bytes(key, hash);
    hash = std::visit([&](const auto& items) { return hash_items(items, seed); }, value.items);
  }
  for (const gguf::Tensor& tensor : file.tensors())
    hash += hash_items(tensor.shape, hash_bytes(tensor.name, static_cast<uint64_t>(tensor.type)));
  return hash;
}

uint64_t hash_of_weights(const Graph& graph, bool with_tables) {
  uint64_t hash = hash_of_ropes(graph);
  std::string chunk(1 << 20, '\0');
  for (const auto& [tensor, share] : graph.tensors()) {
    if (share == 0 && !with_tables) continue;
    hash = hash_items(std::vector{tensor.factor}, hash);
    for (uint64_t done = 0; done < tensor.bytes(); done += chunk.size()) {
      const std::span part(chunk.data(), std::min<uint64_t>(chunk.size(), tensor.bytes() - done));
      tensor.file->read(tensor.offset + done, std::as_writable_bytes(part));
      hash = hash_bytes({part.data(), part.size()}, hash);
    }
  }
  return hash;
}

uint64_t hash_of_weights(const Graph& graph, bool with_tables, RememberedHashes& remembered) {
  constexpr int kDigits = 16, kBase = 16;
  uint64_t inputs = hash_of_ropes(graph);
  for (const auto& [tensor, share] : graph.tensors()) {
    if (share == 0 && !with_tables) continue;
    inputs = hash_bytes(fmt::format("{} {} {} {}", tensor.name, tensor.offset, tensor.bytes(), tensor.factor), inputs);
  }
  const auto compute = [&] { return fmt::format("{:016x}", hash_of_weights(graph, with_tables)); };
  return std::stoull(remembered.get(fmt::format("weights {:016x}", inputs), kDigits, compute), nullptr, kBase);
}

std::vector<int32_t> vocabulary_fingerprint(const Model& model) {
  uint64_t hash = 0;
  for (Token token = 0; token < model.vocabulary_size(); ++token)
    hash = hash_bytes(model.parts().tokenizer.piece(token), hash);
  return {model.vocabulary_size(), static_cast<int32_t>(hash), static_cast<int32_t>(hash >> 32)};
}

}  // namespace hunch

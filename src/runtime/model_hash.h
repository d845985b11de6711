#pragma once

#include <cstdint>

#include "gguf/reader.h"
#include "graph/graph.h"
#include "hunch/model.h"
#include "runtime/remembered_hashes.h"

namespace hunch {

// A hash of the metadata and the list of tensors. The same whether or not the file is split into parts.
uint64_t hash_of_header(const gguf::Reader& file);
// Reads and hashes all of the graph's weights, and the embedding tables only if asked to.
uint64_t hash_of_weights(const Graph& graph, bool with_tables);
// The same, but it reads nothing if the hash is remembered.
uint64_t hash_of_weights(const Graph& graph, bool with_tables, RememberedHashes& remembered);
// The number of tokens, and a hash of their bytes.
std::vector<int32_t> vocabulary_fingerprint(const Model& model);

}  // namespace hunch

#pragma once

#include <optional>

#include "graph/pooling.h"
#include "models/keys.h"
#include "models/layer.h"

// What encoders share, and decoders that are used as such.
namespace hunch {

// Nothing if the file states none. `ranks_by` is the row that a reranker of this family reads.
std::optional<Pooling> read_pooling(Keys& keys, Pooling::Kind ranks_by);

// Both take the tensors of this name, with the bias if there is one.
Value layer_norm(Graph& g, const Weights& w, Value x, std::string_view name, float epsilon);
Value biased_linear(Graph& g, const Weights& w, Value x, std::string_view name);

}  // namespace hunch

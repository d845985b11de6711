#pragma once

#include <functional>
#include <span>

#include "graph/graph.h"
#include "hunch/types.h"

// The arithmetic of graph/row_ops.h. Products and sums round apart, in ascending order.
namespace hunch::scalar {

struct RowInputs {
  // A row of each operand. For an op that has a state, its operand's last rows instead, the oldest first.
  std::span<const float* const> rows;
  int position;
  Token token;  // if the pass has tokens
};

// Neither allocates nor throws, and may run on several threads.
using RowFunction = std::function<void(const RowInputs& inputs, float* out)>;

// A table that may be too large to copy stays with the back end.
using TableReader = std::function<void(int row, float* out)>;
using TableOpener = std::function<TableReader(const gguf::Tensor& table)>;

// Reads the weights of an op::RowWise.
RowFunction row_function(const Graph& graph, const Op& op, const TableOpener& open_table);

}  // namespace hunch::scalar

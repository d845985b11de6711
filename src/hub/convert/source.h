#pragma once

#include <functional>
#include <string>
#include <vector>

#include "gguf/reader.h"

namespace hunch::hub {

// Rows that are read on demand: those of a stored tensor, or a rearrangement of them. For one thread.
struct Source : gguf::TensorInfo {
  Source(const gguf::Tensor& tensor);  // NOLINT(google-explicit-constructor): a tensor is the plainest source

  std::string path;  // for messages
  // As gguf::Tensor::read_rows.
  std::function<void(int64_t first_row, std::span<std::byte> out)> read_rows;

  std::vector<float> read_floats(int64_t first_row, int64_t count) const;
};

using IndexMap = std::function<int64_t(int64_t index)>;  // from the result's to the source's

// A source whose rows the function makes one by one. It takes its name and path from `from`.
using RowReader = std::function<void(int64_t row, std::span<std::byte> out)>;
Source derive(Source from, gguf::TensorType type, std::vector<int64_t> shape, RowReader read_row);

// `shape` has the source's width.
Source pick_rows(const Source& source, std::vector<int64_t> shape, IndexMap source_row);
// The result is F32.
Source pick_columns(const Source& source, int64_t width, IndexMap source_column);
Source map_values(const Source& source, std::function<float(float)> function);

Source converted(const Source& source, gguf::TensorType type);
// A vector as a matrix of F32, with rows of this width.
Source cut_into_rows(const Source& vector, int64_t width);
// From the logarithms that recurrent layers store to their rates, which are negative.
Source decay_rates(const Source& logarithms);

// Matrices of one width, one after another.
Source join_rows(std::vector<Source> matrices);
// Two matrices of one shape side by side, as F32.
Source join_columns(const Source& left, const Source& right);
// Matrices of one shape become one tensor with a third dimension. Throws if their types differ.
Source stack(std::vector<Source> matrices);
// Of each matrix in such a tensor. It holds one of them in memory while it is being read.
Source transpose(const Source& source);
// Joins the codes and the exponents that safetensors keep apart, in GGUF's order.
Source join_mxfp4(const Source& blocks, const Source& scales);

}  // namespace hunch::hub

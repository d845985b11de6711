#pragma once

#include <string>
#include <vector>

#include "gguf/reader.h"

// Tensors whose bytes are worked out from those of others each time that they are read. They take no
// disk, and behave as stored ones do.
namespace hunch::gguf {

// `shape` must take the same bytes.
Tensor reshaped(Tensor tensor, std::string name, std::vector<int64_t> shape);
// Rows `first`, `first` + 2 and so on, as a matrix. The tensor has an even number of them.
Tensor every_second_row(const Tensor& tensor, int first);
// Matrices of one type and shape become one tensor with a third dimension.
Tensor stacked(std::vector<Tensor> matrices);
// These two are in F32. The second holds its numbers from the first read on.
Tensor plus_one(const Tensor& tensor);
Tensor transposed(const Tensor& matrix);
// For MXFP4 blocks whose byte i holds weights 2i and 2i + 1. In GGUF's it holds weights i and i + 16.
Tensor with_standard_nibbles(const Tensor& tensor);

}  // namespace hunch::gguf

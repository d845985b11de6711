#include "hub/convert/source.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/exact_math.h"

namespace hunch::hub {
namespace {

Source map_rows(const Source& source, int64_t width, std::function<float(std::span<const float> row, int64_t)> value) {
  std::vector<int64_t> shape = source.shape;
  shape[0] = width;
  return derive(source, gguf::TensorType::f32, shape,
                [source, width, value = std::move(value)](int64_t row, std::span<std::byte> out) {
                  const std::vector<float> values = source.read_floats(row, 1);
                  for (int64_t column = 0; column < width; ++column) {
                    const float mapped = value(values, column);
                    std::memcpy(&out[column * sizeof(float)], &mapped, sizeof(float));
                  }
                });
}

}  // namespace

Source derive(Source from, gguf::TensorType type, std::vector<int64_t> shape, RowReader read_row) {
  from.type = type;
  from.shape = std::move(shape);
  from.read_rows = [size = from.row_bytes(), read_row = std::move(read_row)](int64_t row, std::span<std::byte> out) {
    for (; !out.empty(); out = out.subspan(size)) read_row(row++, out.first(size));
  };
  return from;
}

Source::Source(const gguf::Tensor& tensor)
    : TensorInfo(tensor),
      path(tensor.file->path().string()),
      read_rows([tensor](int64_t first_row, std::span<std::byte> out) { tensor.read_rows(first_row, out); }) {}

std::vector<float> Source::read_floats(int64_t first_row, int64_t count) const {
  std::vector<std::byte> stored(count * row_bytes());
  std::vector<float> values(count * width());
  read_rows(first_row, stored);
  gguf::format_of(type).decode(stored.data(), values);
  return values;
}

Source pick_rows(const Source& source, std::vector<int64_t> shape, IndexMap source_row) {
  return derive(source, source.type, std::move(shape),
                [source, map = std::move(source_row)](int64_t row, std::span<std::byte> out) {
                  source.read_rows(map(row), out);
                });
}

Source pick_columns(const Source& source, int64_t width, IndexMap source_column) {
  return map_rows(source, width, [map = std::move(source_column)](std::span<const float> row, int64_t column) {
    return row[map(column)];
  });
}

Source map_values(const Source& source, std::function<float(float)> function) {
  return map_rows(source, source.width(),
                  [map = std::move(function)](std::span<const float> row, int64_t column) { return map(row[column]); });
}

Source converted(const Source& source, gguf::TensorType type) {
  if (source.type == type) return source;
  return derive(source, type, source.shape, [source, type](int64_t row, std::span<std::byte> out) {
    gguf::format_of(type).encode(source.read_floats(row, 1), out.data());
  });
}

Source cut_into_rows(const Source& vector, int64_t width) {
  return derive(vector, gguf::TensorType::f32, {width, vector.width() / width},
                [vector, width](int64_t row, std::span<std::byte> out) {
                  std::memcpy(out.data(), &vector.read_floats(0, 1)[row * width], out.size());
                });
}

Source decay_rates(const Source& logarithms) {
  return map_values(logarithms, [](float log) { return static_cast<float>(-exact::exp(log)); });
}

Source join_rows(std::vector<Source> matrices) {
  const auto has_other_type = [&](const Source& each) { return each.type != matrices[0].type; };
  const bool are_mixed = std::ranges::any_of(matrices, has_other_type);
  std::vector<int64_t> starts = {0};
  for (Source& matrix : matrices) {
    if (matrix.width() != matrices[0].width())
      fail(ErrorKind::bad_file, "{}: {} has another width than {}", matrix.path, matrix.name, matrices[0].name);
    if (are_mixed) matrix = converted(matrix, gguf::TensorType::f32);
    starts.push_back(starts.back() + matrix.rows());
  }
  Source joined = matrices[0];
  joined.shape = {joined.width(), starts.back()};
  // By runs of rows, since a table may have hundreds of millions of short ones.
  joined.read_rows = [all = std::move(matrices), starts, size = joined.row_bytes()](int64_t row,
                                                                                    std::span<std::byte> out) {
    while (!out.empty()) {
      const auto index = std::ranges::upper_bound(starts, row) - starts.begin() - 1;
      const auto count = std::min(starts[index + 1] - row, static_cast<int64_t>(out.size() / size));
      all[index].read_rows(row - starts[index], out.first(count * size));
      out = out.subspan(count * size);
      row += count;
    }
  };
  return joined;
}

Source join_columns(const Source& left, const Source& right) {
  return derive(left, gguf::TensorType::f32, {2 * left.width(), left.rows()},
                [=](int64_t row, std::span<std::byte> out) {
                  const size_t half = out.size() / 2;
                  std::memcpy(out.data(), left.read_floats(row, 1).data(), half);
                  std::memcpy(&out[half], right.read_floats(row, 1).data(), half);
                });
}

Source stack(std::vector<Source> matrices) {
  const Source first = matrices.front();
  for (const Source& matrix : matrices) {
    if (matrix.type != first.type)
      fail(ErrorKind::unsupported, "{}: {} has another type than {}", matrix.path, matrix.name, first.name);
  }
  const std::vector<int64_t> shape = {first.width(), first.rows(), std::ssize(matrices)};
  return derive(first, first.type, shape, [all = std::move(matrices)](int64_t row, std::span<std::byte> out) {
    all[row / all[0].rows()].read_rows(row % all[0].rows(), out);
  });
}

Source transpose(const Source& source) {
  struct Held {
    int64_t matrix = -1;
    std::vector<std::byte> bytes;
  };
  const int64_t columns = source.shape[0], rows = source.shape[1];
  return derive(source, source.type, {rows, columns, source.shape[2]},
                [source, columns, rows, held = std::make_shared<Held>()](int64_t row, std::span<std::byte> out) {
                  if (held->matrix != row / columns) {
                    held->matrix = row / columns;
                    held->bytes.resize(rows * source.row_bytes());
                    source.read_rows(held->matrix * rows, held->bytes);
                  }
                  const size_t size = out.size() / rows;
                  for (int64_t i = 0; i < rows; ++i)
                    std::memcpy(&out[i * size], &held->bytes[(i * columns + row % columns) * size], size);
                  if (row + 2 >= columns * source.shape[2])
                    *held = {};  // the end, for a reader of every second row too
                });
}

Source join_mxfp4(const Source& blocks, const Source& scales) {
  constexpr int kCodeBytes = 16;  // of a block's 32 codes
  const int64_t count = scales.width();
  std::vector<int64_t> shape = scales.shape;
  shape[0] = count * 2 * kCodeBytes;
  return derive(blocks, gguf::TensorType::mxfp4, shape, [blocks, scales, count](int64_t row, std::span<std::byte> out) {
    std::vector<std::byte> codes(count * kCodeBytes), exponents(count);
    blocks.read_rows(row * count * kCodeBytes / blocks.width(), codes);
    scales.read_rows(row, exponents);
    // A byte of the source holds neighbours, and one of GGUF holds codes 16 apart.
    auto next = out.begin();
    for (int64_t block = 0; block < count; ++block) {
      const auto code = [&](int i) { return codes[block * kCodeBytes + i / 2] >> (i % 2 * 4) & std::byte{15}; };
      *next++ = exponents[block];
      for (int i = 0; i < kCodeBytes; ++i) *next++ = code(i) | code(i + kCodeBytes) << 4;
    }
  });
}

}  // namespace hunch::hub

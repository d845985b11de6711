#include "graph/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>

#include "base/error.h"

namespace hunch {
namespace {

constexpr int64_t kMaxExtent = 1 << 22;  // several times the largest vocabulary, and safe to multiply by a few hundred

// Returns the number of rows.
int expect_matrix(const gguf::Tensor& tensor, int64_t inputs) {
  if (tensor.shape.size() > 2 || tensor.width() != inputs || std::max(tensor.rows(), inputs) > kMaxExtent) {
    fail(ErrorKind::bad_file, "tensor {} has the shape [{}], but the model needs a matrix with {} inputs", tensor.name,
         fmt::join(tensor.shape, ", "), inputs);
  }
  return static_cast<int>(tensor.rows());
}

void expect_shape(const gguf::Tensor& tensor, int inputs, int rows) {
  if (expect_matrix(tensor, inputs) != rows) {
    fail(ErrorKind::bad_file, "tensor {} has {} rows, but the model needs {}", tensor.name, tensor.rows(), rows);
  }
}

void expect_width(std::string_view op, int width, int expected) {
  if (width != expected) {
    fail(ErrorKind::bad_file, "the model's tensors do not fit together: {} gets rows of {} where it needs {}", op,
         width, expected);
  }
}

}  // namespace

Value Graph::record(Op op, ValueShape result) {
  op.result = Value{static_cast<int>(shapes_.size())};
  shapes_.push_back(result);
  return ops_.emplace_back(std::move(op)).result;
}

Value Graph::input(std::string name, int width) { return record({op::Input{std::move(name)}}, {width}); }

void Graph::output(std::string name, Value x) { ops_.push_back({op::Output{std::move(name)}, {x}}); }

Value Graph::embed(const gguf::Tensor& table) {
  expect_matrix(table, table.width());
  return record({op::Embed{table}}, {static_cast<int>(table.width())});
}

Value Graph::rms_norm(Value x, const gguf::Tensor& gain, float epsilon) {
  return head_norm(x, gain, shape(x).width, epsilon);
}

Value Graph::head_norm(Value x, const gguf::Tensor& gain, int head_width, float epsilon) {
  expect_shape(gain, head_width, 1);
  expect_width("a norm", shape(x).width, shape(x).width / head_width * head_width);
  return record({op::RmsNorm{gain, epsilon}, {x}}, shape(x));
}

Value Graph::linear(Value x, const gguf::Tensor& weight) {
  return record({op::Linear{weight}, {x}}, {expect_matrix(weight, shape(x).width), shape(x).selected});
}

Value Graph::rope(Value x, const Rope& rope) {
  assert(2 * rope.frequencies.size() <= rope.head_width);
  expect_width("rope", shape(x).width, shape(x).width / rope.head_width * rope.head_width);
  const auto index = std::find(ropes_.begin(), ropes_.end(), rope) - ropes_.begin();
  if (index == ropes_.size()) ropes_.push_back(rope);
  return record({op::Rotate{static_cast<int>(index)}, {x}}, shape(x));
}

Cache Graph::kv_write(Value keys, Value values, int heads) {
  assert(!shape(keys).selected && !shape(values).selected);
  const int head_width = shape(keys).width / heads;
  expect_width("kv_write", shape(keys).width, heads * head_width);
  expect_width("kv_write", shape(values).width, heads * head_width);
  const Cache cache{static_cast<int>(caches_.size())};
  caches_.push_back({heads, head_width});
  ops_.push_back({op::KvWrite{cache}, {keys, values}});
  return cache;
}

Value Graph::attention(Value queries, Cache cache, int heads, Reach reach) {
  const CacheShape& kv = caches_[cache.id];
  if (heads % kv.heads != 0) {
    fail(ErrorKind::bad_file, "the model's {} query heads cannot share {} key heads evenly", heads, kv.heads);
  }
  expect_width("attention", shape(queries).width, heads * kv.head_width);
  return record({op::Attention{cache, heads, reach}, {queries}}, shape(queries));
}

Value Graph::gated_ffn(Value x, const gguf::Tensor& gate, const gguf::Tensor& up, const gguf::Tensor& down) {
  const int hidden = expect_matrix(gate, shape(x).width);
  expect_shape(up, shape(x).width, hidden);
  expect_shape(down, hidden, shape(x).width);
  return record({op::GatedFfn{gate, up, down}, {x}}, shape(x));
}

Value Graph::add(Value a, Value b) {
  assert(shape(a).selected == shape(b).selected);
  expect_width("add", shape(b).width, shape(a).width);
  return record({op::Add{}, {a, b}}, shape(a));
}

Value Graph::scale(Value x, float factor) { return record({op::Scale{factor}, {x}}, shape(x)); }

Value Graph::select_rows(Value x) {
  assert(!shape(x).selected);
  return record({op::SelectRows{}, {x}}, {shape(x).width, true});
}

Value Graph::merge_rows(Value all, Value selected) {
  assert(!shape(all).selected && shape(selected).selected);
  expect_width("merge_rows", shape(selected).width, shape(all).width);
  return record({op::MergeRows{}, {all, selected}}, shape(all));
}

Value Graph::concat(std::vector<Value> parts) {
  ValueShape whole{0, shape(parts.front()).selected};
  for (const Value part : parts) {
    assert(shape(part).selected == whole.selected);
    whole.width += shape(part).width;
  }
  return record({op::Concat{}, std::move(parts)}, whole);
}

}  // namespace hunch

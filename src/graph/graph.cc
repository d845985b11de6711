#include "graph/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>

#include "graph/shape_checks.h"

namespace hunch {
namespace {

std::vector<Value> with_optional(std::vector<Value> operands, std::optional<Value> more) {
  if (more) operands.push_back(*more);
  return operands;
}

// The kernels read such rows by whole vectors.
void expect_whole_vectors(std::string_view what, int width) {
  constexpr int kVector = 16;
  if (width < kVector || width % kVector != 0)
    fail(ErrorKind::unsupported, "{} cannot have {} channels, which is no multiple of {}", what, width, kVector);
}

}  // namespace

std::vector<Projection> ExpertStack::split() const {
  const std::vector<float> scales = factors ? factors->read_floats() : std::vector<float>();
  std::vector<Projection> experts;
  for (int expert = 0; expert < weights.shape[2]; ++expert) {
    Projection& own = experts.emplace_back(Projection{weights.slice(expert * weights.shape[1] + first_row, rows)});
    if (biases) own.bias = biases->slice(expert, 1);
    if (factors) own.weight.factor = scales[expert];
  }
  return experts;
}

// Returns the number of rows.
int Graph::use_matrix(const gguf::Tensor& tensor, int64_t inputs, double share) {
  if (tensor.shape.size() > 2 || tensor.width() != inputs || std::max(tensor.rows(), inputs) > kMaxExtent) {
    fail(ErrorKind::bad_file, "tensor {} has the shape [{}], but the model needs a matrix with {} inputs", tensor.name,
         fmt::join(tensor.shape, ", "), inputs);
  }
  note(tensor, share);
  return static_cast<int>(tensor.rows());
}

void Graph::use_shape(const std::optional<gguf::Tensor>& tensor, int inputs, int rows) {
  if (tensor && use_matrix(*tensor, inputs) != rows) {
    fail(ErrorKind::bad_file, "tensor {} has {} rows, but the model needs {}", tensor->name, tensor->rows(), rows);
  }
}

void Graph::use_stack(const ExpertStack& stack, int inputs, int outputs, int experts, int used) {
  const std::vector<int64_t>& shape = stack.weights.shape;
  if (shape.size() != 3 || shape[0] != inputs || shape[1] > kMaxExtent || shape[2] != experts || outputs < 1 ||
      stack.rows != outputs || stack.first_row + outputs > shape[1]) {
    fail(ErrorKind::bad_file, "tensor {} has the shape [{}], but the model needs {} experts of {} by {}",
         stack.weights.name, fmt::join(shape, ", "), experts, inputs, outputs);
  }
  // The two halves of a joint tensor count once.
  if (stack.first_row == 0) note(stack.weights, static_cast<double>(used) / experts);
  use_shape(stack.biases, outputs, experts);
  use_shape(stack.factors, experts, 1);
}

int Graph::short_context() const {
  int tokens = std::numeric_limits<int>::max();
  for (const Rope& rope : ropes_) tokens = std::min(tokens, rope.short_context);
  return tokens;
}

bool Graph::rewinds() const { return states_.empty() && std::ranges::none_of(caches_, &CacheShape::window); }

double Graph::bytes_a_row() const {
  double bytes = 0;
  for (const auto& [tensor, share] : tensors_) bytes += share * static_cast<double>(tensor.bytes());
  return bytes;
}

Value Graph::record(Op op, ValueShape result) {
  op.result = Value{static_cast<int>(shapes_.size())};
  shapes_.push_back(result);
  return ops_.emplace_back(std::move(op)).result;
}

Value Graph::input(std::string name, int width) { return record({op::Input{std::move(name)}}, {width}); }

void Graph::output(std::string name, Value x) { ops_.push_back({op::Output{std::move(name)}, {x}}); }

Value Graph::embed(const gguf::Tensor& table, float scale, bool takes_given) {
  use_matrix(table, table.width(), 0);
  return record({op::Embed{table, scale, takes_given}}, {static_cast<int>(table.width())});
}

Value Graph::rms_norm(Value x, const gguf::Tensor& gain, float epsilon) {
  return head_norm(x, gain, shape(x).width, epsilon);
}

Value Graph::head_norm(Value x, const std::optional<gguf::Tensor>& gain, int head_width, float epsilon) {
  use_shape(gain, gain && gain->width() == shape(x).width ? shape(x).width : head_width, 1);
  expect_width("a norm", shape(x).width, shape(x).width / head_width * head_width);
  return record({op::RmsNorm{gain, head_width, epsilon}, {x}}, shape(x));
}

Value Graph::layer_norm(Value x, const gguf::Tensor& gain, const std::optional<gguf::Tensor>& bias, float epsilon) {
  use_shape(gain, shape(x).width, 1);
  use_shape(bias, shape(x).width, 1);
  return record({op::LayerNorm{gain, bias, epsilon}, {x}}, shape(x));
}

Value Graph::linear(Value x, const gguf::Tensor& weight, const std::optional<gguf::Tensor>& bias) {
  const int outputs = use_matrix(weight, shape(x).width);
  use_shape(bias, outputs, 1);
  return record({op::Linear{{weight, bias}}, {x}}, {outputs, shape(x).selected});
}

Value Graph::linear_part(Value x, const gguf::Tensor& weight, int outputs) {
  assert(outputs <= weight.rows());
  use_matrix(weight, shape(x).width, outputs / static_cast<double>(weight.rows()));
  return record({op::Linear{{weight}}, {x}}, {outputs, shape(x).selected});
}

Value Graph::grouped_linear(Value x, const gguf::Tensor& weight, int groups) {
  const gguf::Tensor matrix = weight.slice(0, weight.rows());
  expect_width("a grouped product", shape(x).width, shape(x).width / groups * groups);
  const int outputs = use_matrix(matrix, shape(x).width / groups);
  expect_width("a grouped product", outputs, outputs / groups * groups);
  return record({op::GroupedLinear{matrix, groups}, {x}}, {outputs, shape(x).selected});
}

Value Graph::rope(Value x, const Rope& rope) {
  assert(rope.first + 2 * rope.frequencies.size() <= rope.head_width);
  expect_width("rope", shape(x).width, shape(x).width / rope.head_width * rope.head_width);
  const auto index = std::find(ropes_.begin(), ropes_.end(), rope) - ropes_.begin();
  if (index == ropes_.size()) ropes_.push_back(rope);
  return record({op::Rotate{static_cast<int>(index)}, {x}}, shape(x));
}

Cache Graph::kv_write(Value keys, Value values, int heads, int window) {
  assert(!shape(keys).selected && !shape(values).selected);
  const int head_width = shape(keys).width / heads;
  expect_width("kv_write", shape(keys).width, heads * head_width);
  expect_width("kv_write", shape(values).width, heads * head_width);
  const Cache cache{static_cast<int>(caches_.size())};
  caches_.push_back({heads, head_width, window});
  ops_.push_back({op::KvWrite{cache}, {keys, values}});
  return cache;
}

Value Graph::attention(Value queries, Cache cache, int heads, Reach reach, Scoring scoring) {
  const CacheShape& kv = caches_[cache.id];
  if (heads % kv.heads != 0) {
    fail(ErrorKind::bad_file, "the model's {} query heads cannot share {} key heads evenly", heads, kv.heads);
  }
  expect_width("attention", shape(queries).width, heads * kv.head_width);
  assert(kv.window == 0 || (reach.window > 0 && reach.window <= kv.window));
  use_shape(scoring.sinks, heads, 1);
  return record({op::Attention{cache, heads, reach, std::move(scoring)}, {queries}}, shape(queries));
}

Value Graph::full_attention(Value queries, Value keys, Value values, int heads, std::optional<float> scale) {
  assert(!shape(queries).selected && !shape(keys).selected && !shape(values).selected);
  for (const Value each : {queries, keys, values})
    expect_width("attention", shape(each).width, std::max(shape(queries).width / heads, 1) * heads);
  return record({op::FullAttention{heads, scale}, {queries, keys, values}}, shape(queries));
}

Cache Graph::row_write(Value rows, int window, int block) {
  assert(!shape(rows).selected);
  expect_whole_vectors("a cache's rows", shape(rows).width);
  const Cache cache{static_cast<int>(caches_.size())};
  caches_.push_back({1, shape(rows).width, window, true, block});
  ops_.push_back({op::RowWrite{cache}, {rows}});
  return cache;
}

Value Graph::row_attention(Value queries, op::RowAttention attention, std::optional<Value> blocks) {
  assert(!shape(queries).selected && caches_[attention.cache.id].has_rows);
  const int heads = attention.heads, key_heads = attention.key_heads, key_width = shape(queries).width / heads;
  const int row_width = caches_[attention.cache.id].head_width;
  if (heads % key_heads != 0)
    fail(ErrorKind::bad_file, "the model's {} query heads cannot share {} key heads evenly", heads, key_heads);
  expect_width("attention", shape(queries).width, int64_t{heads} * key_width);
  expect_width("attention", row_width,
               std::max(key_heads * key_width, attention.first_value + key_heads * attention.value_width));
  assert(attention.value_width <= key_width);
  if (attention.pooled) expect_width("attention", caches_[attention.pooled->id].head_width, row_width);
  for (const int width : {key_width, attention.value_width}) expect_whole_vectors("a head", width);
  use_shape(attention.scoring.sinks, heads, 1);
  const ValueShape result{heads * attention.value_width};
  return record({std::move(attention), with_optional({queries}, blocks)}, result);
}

Value Graph::best_blocks(Value queries, std::optional<Value> weights, Cache cache, int count) {
  assert(!shape(queries).selected && caches_[cache.id].has_rows);
  const int width = caches_[cache.id].head_width;
  const int heads = weights ? shape(*weights).width : shape(queries).width / width;
  expect_width("an indexer", shape(queries).width, int64_t{heads} * width);
  return record({op::BestBlocks{cache, count}, with_optional({queries}, weights)}, {count});
}

int Graph::add_state(StateShape shape) {
  states_.push_back(shape);
  return static_cast<int>(states_.size()) - 1;
}

Value Graph::scan(Value channels, Value steps, op::Scan scan) {
  assert(!shape(channels).selected && scan.shape.is_scan);
  const StateShape state = scan.shape;
  expect_whole_vectors("a recurrent head", state.columns);
  if (state.width % 2 != 0 || state.heads % state.key_heads != 0) {
    fail(ErrorKind::unsupported, "a recurrent layer cannot have {} heads in {} groups with states of {}", state.heads,
         state.key_heads, state.width);
  }
  expect_width("a scan", shape(channels).width, state.channels);
  expect_width("a scan", shape(steps).width, state.heads);
  for (const gguf::Tensor& each : {scan.decay_rates, scan.step_biases, scan.skips}) use_shape(each, state.heads, 1);
  scan.state = add_state(state);
  return record({std::move(scan), {channels, steps}}, {state.heads * state.columns});
}

Value Graph::delta_net(Value channels, Value decays, Value strengths, op::DeltaNet net) {
  assert(!shape(channels).selected);
  const StateShape state = net.shape;
  if (state.width % StateShape::kColumns != 0 || state.heads % state.key_heads != 0) {
    fail(ErrorKind::unsupported, "a recurrent layer cannot have {} heads of {} channels with {} key heads", state.heads,
         state.width, state.key_heads);
  }
  expect_width("delta_net", shape(channels).width, state.channels);
  for (const Value each : {decays, strengths}) expect_width("delta_net", shape(each).width, state.heads);
  use_shape(net.convolution, state.taps, state.channels);
  use_shape(net.decay_rates, state.heads, 1);
  use_shape(net.decay_biases, state.heads, 1);
  net.state = add_state(state);
  return record({std::move(net), {channels, decays, strengths}}, {state.heads * state.width});
}

Value Graph::gated_ffn(Value x, const gguf::Tensor& gate, const gguf::Tensor& up, const gguf::Tensor& down,
                       Activation activation) {
  const int hidden = use_matrix(gate, shape(x).width);
  use_shape(up, shape(x).width, hidden);
  use_shape(down, hidden, shape(x).width);
  return record({op::GatedFfn{gate, up, down, activation}, {x}}, shape(x));
}

Value Graph::experts(Value x, Value scores, op::Experts experts, std::optional<Value> chosen) {
  const int count = shape(scores).width;
  if (experts.used < 1 || experts.used > std::min(count, op::Experts::kMaxUsed))
    fail(ErrorKind::bad_file, "the model cannot use {} of its {} experts for each token", experts.used, count);
  use_stack(experts.gate, shape(x).width, experts.gate.rows, count, experts.used);
  if (experts.up) use_stack(*experts.up, shape(x).width, experts.gate.rows, count, experts.used);
  use_stack(experts.down, experts.gate.rows, shape(x).width, count, experts.used);
  const Routing& routing = experts.routing;
  if (count > Routing::kMaxExperts || count % routing.groups != 0 ||
      routing.groups_used * (count / routing.groups) < experts.used) {
    fail(ErrorKind::bad_file, "the model cannot take {} experts from {} of {} groups of its {}", experts.used,
         routing.groups_used, routing.groups, count);
  }
  use_shape(routing.biases, count, 1);
  if (chosen) expect_width("a choice of experts", shape(*chosen).width, experts.used);
  return record({std::move(experts), with_optional({x, scores}, chosen)}, shape(x));
}

Value Graph::gate(Value gates, Value x, Activation activation) {
  assert(shape(gates).selected == shape(x).selected);
  expect_width("a gate", shape(x).width, shape(x).width / shape(gates).width * shape(gates).width);
  return record({op::Gate{activation}, {gates, x}}, shape(x));
}

Value Graph::activate(Value x, Activation activation) { return record({op::Activate{activation}, {x}}, shape(x)); }

Value Graph::soft_cap(Value x, float limit) { return record({op::SoftCap{limit}, {x}}, shape(x)); }

Value Graph::columns(Value x, op::Columns columns, int runs) {
  const int end = columns.first + (runs - 1) * columns.period + columns.width;
  if (end > shape(x).width) expect_width("columns", shape(x).width, end);
  return record({columns, {x}}, {runs * columns.width, shape(x).selected});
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

Value Graph::concat(std::vector<Value> parts, int runs) {
  ValueShape whole{0, shape(parts.front()).selected};
  for (const Value part : parts) {
    assert(shape(part).selected == whole.selected);
    expect_width("concat", shape(part).width, shape(part).width / runs * runs);
    whole.width += shape(part).width;
  }
  return record({op::Concat{runs}, std::move(parts)}, whole);
}

Value Graph::picked_linear(Value x, const gguf::Tensor& stack) {
  assert(!shape(x).selected);
  if (stack.shape.size() != 3 || stack.rows() > kMaxExtent)
    fail(ErrorKind::bad_file, "tensor {} has the shape [{}], and is no stack of matrices", stack.name,
         fmt::join(stack.shape, ", "));
  expect_width(stack.name, shape(x).width, static_cast<int>(std::min(stack.width(), kMaxExtent)));
  note(stack, 1 / static_cast<double>(stack.shape[2]));
  return record({op::PickedLinear{stack}, {x}}, {static_cast<int>(stack.shape[1])});
}

Value Graph::block_convolution(Value x, Value terms, const gguf::Tensor& base, int group) {
  assert(shape(x).selected && shape(terms).selected);
  expect_width("a convolution", shape(x).width, shape(x).width / group * group);
  const int taps = use_matrix(base, shape(x).width);
  expect_width("a convolution", shape(terms).width, taps * (shape(x).width / group));
  return record({op::BlockConvolution{base, group}, {x, terms}}, shape(x));
}

}  // namespace hunch

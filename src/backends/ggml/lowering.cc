#include "backends/ggml/lowering.h"

#include <algorithm>
#include <cmath>

#include "backends/contract.h"
#include "backends/ggml/feed_names.h"
#include "backends/ggml/precision.h"
#include "backends/ggml/recurrence.h"
#include "backends/nibbles.h"
#include "backends/scalar_math.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "graph/logits.h"

namespace hunch::ggml {
namespace {

// Ops are spelled as llama.cpp spells them, since those are the patterns that ggml's devices fuse. A value is
// contiguous, as rows or as heads by rows. One without rows is null.
class Lowering {
 public:
  Lowering(const Graph& graph, Storage& storage, Processors& processors, Program& program)
      : graph_(graph),
        storage_(storage),
        processors_(processors),
        program_(program),
        c_(program.context()),
        values_(graph.shapes().size()),
        caches_(graph.caches().size()) {}

  void add_all() {
    for (const Op& op : graph_.ops()) {
      if (!op.operands.empty() && values_[op.operands[0].id] == nullptr) continue;
      op_ = &op;
      ggml_tensor* result =
          storage_.host_ops.has(op) ? add_on_host() : std::visit([&](const auto& kind) { return add(kind); }, op.kind);
      if (op.result.id >= 0) values_[op.result.id] = result;
    }
  }

 private:
  struct Written {
    ggml_tensor* keys;
    ggml_tensor* values;
  };

  bool is_selected() const { return graph_.shape(op_->operands[0]).selected; }

  ggml_tensor* rows(int operand = 0) const {
    const Value value = op_->operands[operand];
    ggml_tensor* x = values_[value.id];
    const int64_t width = graph_.shape(value).width, count = ggml_nelements(x) / width;
    return x->ne[0] == width && x->ne[1] == count ? x : ggml_view_2d(c_, x, width, count, width * sizeof(float), 0);
  }

  ggml_tensor* heads(int64_t width) const {
    ggml_tensor* x = values_[op_->operands[0].id];
    const int64_t count = graph_.shape(op_->operands[0]).width / width;
    if (x->ne[0] == width && x->ne[1] == count) return x;
    return ggml_reshape_3d(c_, x, width, count, ggml_nelements(x) / width / count);
  }

  ggml_tensor* add_on_host() const {
    std::vector<ggml_tensor*> operands(op_->operands.size());
    for (int index = 0; index < operands.size(); ++index) operands[index] = rows(index);
    return program_.compute(storage_.host_ops.add(c_, *op_, std::move(operands)));
  }

  ggml_tensor* numbers(const gguf::Tensor& tensor) const { return storage_.weights.get(tensor, Role::numbers); }
  ggml_tensor* scaled(ggml_tensor* x, float factor) const { return factor == 1 ? x : ggml_scale(c_, x, factor); }

  ggml_tensor* multiply(const gguf::Tensor& matrix, ggml_tensor* x) const {
    return scaled(ggml_mul_mat(c_, storage_.weights.get(matrix, Role::matrix), x), matrix.factor);
  }

  ggml_tensor* gated(Activation activation, ggml_tensor* gates, ggml_tensor* x) const {
    if (activation == Activation::sigmoid) return ggml_mul(c_, x, ggml_sigmoid(c_, ggml_cont(c_, gates)));
    if (!ggml_are_same_shape(gates, x)) gates = ggml_repeat(c_, gates, x);
    if (activation == Activation::identity) return ggml_mul(c_, x, gates);
    if (activation == Activation::relu) return ggml_mul(c_, x, ggml_relu(c_, ggml_cont(c_, gates)));
    if (activation == Activation::silu) return ggml_swiglu_split(c_, gates, x);
    if (activation == Activation::gelu) return ggml_geglu_split(c_, gates, x);
    if (activation == Activation::gelu_erf) return ggml_geglu_erf_split(c_, gates, x);
    return ggml_swiglu_oai(c_, gates, x, contract::kClampedSlope, contract::kClampedLimit);
  }

  ggml_tensor* add(const op::Input& /*input*/) const { return program_.input(feed::rows_of(op_->result)); }
  ggml_tensor* add(const op::Embed& /*embed*/) const { return program_.input(feed::rows_of(op_->result)); }

  ggml_tensor* add(const op::Output& output) const {
    ggml_tensor* x = rows();
    program_.add_output(output.name, x);
    if (output.name != kLogits || !program_.has_input(feed::kShortlist)) return nullptr;
    const int count = static_cast<int>(std::min(program_.input(feed::kShortlist)->ne[0], x->ne[0]));
    ggml_tensor* tokens = ggml_top_k(c_, x, count);
    if (!processors_.supports(tokens)) return nullptr;
    program_.add_output(kBestTokens, tokens);
    ggml_tensor* best = ggml_get_rows(c_, ggml_reshape_3d(c_, x, 1, x->ne[0], x->ne[1]), tokens);
    program_.add_output(kBestLogits, ggml_reshape_2d(c_, best, count, x->ne[1]));
    return nullptr;
  }

  ggml_tensor* add(const op::RmsNorm& norm) const {
    const bool is_whole = norm.width == graph_.shape(op_->result).width;
    ggml_tensor* y = ggml_rms_norm(c_, is_whole ? rows() : heads(norm.width), norm.epsilon);
    return norm.gain ? ggml_mul(c_, y, numbers(*norm.gain)) : y;
  }

  ggml_tensor* add(const op::Linear& linear) const {
    ggml_tensor* y = multiply(linear.weight.slice(0, graph_.shape(op_->result).width), rows());
    return linear.bias ? ggml_add(c_, y, numbers(*linear.bias)) : y;
  }

  // With a base of 1, ggml's angle is the position over the divisor. It takes one list of them for all rows, so
  // LongRoPE is two rotations, of which one turns each row by nothing. A picture's rows turn once more for each
  // further axis, at that axis's frequencies alone.
  ggml_tensor* add(const op::Rotate& rotate) const {
    const Rope& rope = graph_.ropes()[rotate.rope];
    const auto turn = [&](ggml_tensor* x, const std::string& positions, ggml_tensor* divisors, double magnitude) {
      return ggml_rope_ext(c_, x, program_.input(positions), divisors, 2 * static_cast<int>(rope.frequencies.size()),
                           rope.pairs_halves ? GGML_ROPE_TYPE_NEOX : GGML_ROPE_TYPE_NORMAL, 0, 1, 1, 0,
                           static_cast<float>(magnitude), 0, 0);
    };
    const auto& divisors = storage_.rope_divisors[rotate.rope];
    ggml_tensor* x =
        turn(heads(rope.head_width), feed::positions(rope, false, is_selected()), divisors[0], rope.magnitude);
    if (!rope.long_frequencies.empty()) x = turn(x, feed::positions(rope, true, is_selected()), divisors[1], 1);
    for (const Axis axis : {Axis::row, Axis::column}) {
      if (const std::string name = feed::beyond_time(axis, is_selected());
          !rope.axes.empty() && program_.has_input(name))
        x = turn(x, name, program_.input(feed::axis_divisors(rotate.rope, axis)), 1);
    }
    return x;
  }

  enum class Direction { into_cache, out_of_cache };

  // A Q4_0 pool holds rotated heads, as on the cpu back end.
  ggml_tensor* rotate_for(const ggml_tensor* pool, int width, ggml_tensor* x,
                          Direction direction = Direction::into_cache) const {
    if (pool->type != GGML_TYPE_Q4_0) return x;
    ggml_tensor* matrix = storage_.hadamards.at(width)[direction == Direction::into_cache ? 0 : 1];
    ggml_tensor* y = ggml_mul_mat(c_, ggml_reshape_2d(c_, matrix, width, width),
                                  ggml_reshape_2d(c_, x, width, ggml_nelements(x) / width));
    return ggml_reshape(c_, y, x);
  }

  ggml_tensor* add(const op::KvWrite& write) {
    const CacheShape& shape = graph_.caches()[write.cache.id];
    const KeyCache& cache = storage_.keys_for(shape);
    ggml_tensor* places = program_.input(feed::cache_rows(shape.window > 0));
    Written& written = caches_[write.cache.id];
    const auto store = [&](ggml_tensor* pool, int operand) {
      return program_.compute(ggml_set_rows(c_, pool, rotate_for(pool, shape.head_width, rows(operand)), places));
    };
    written.values = store(cache.values(write.cache), 1);
    written.keys = store(cache.keys(write.cache), 0);
    if (!processors_.supports(written.keys) || !processors_.supports(written.values))
      fail(ErrorKind::unsupported, "{} cannot write a cache of this type", processors_.setup().name);
    return nullptr;
  }

  ggml_tensor* add(const op::Attention& attention) const {
    const CacheShape& shape = graph_.caches()[attention.cache.id];
    const Scoring& scoring = attention.scoring;
    ggml_tensor* mask = program_.input(feed::mask(shape, attention.reach, is_selected()));
    const auto by_head = [&](ggml_tensor* pool) {
      return ggml_view_3d(c_, pool, shape.head_width, mask->ne[0], shape.heads, pool->nb[1],
                          ggml_row_size(pool->type, shape.head_width), 0);
    };
    ggml_tensor* q = heads(shape.head_width);
    if (scoring.growth != 0) q = ggml_mul(c_, q, program_.input(feed::growth(scoring, is_selected())));
    const auto [keys, values] = caches_[attention.cache.id];
    q = rotate_for(keys, shape.head_width, q);
    ggml_tensor* y = ggml_flash_attn_ext(c_, ggml_permute(c_, q, 0, 2, 1, 3), by_head(keys), by_head(values), mask,
                                         scalar::query_scale(scoring, shape.head_width, 0), 0, 0);
    if (scoring.sinks) ggml_flash_attn_ext_add_sinks(y, numbers(*scoring.sinks));
    accumulate_in_f32(y);
    return rotate_for(values, shape.head_width, y, Direction::out_of_cache);
  }

  ggml_tensor* add(const op::DeltaNet& net) const {
    return add_delta_net(program_, storage_.weights, storage_.states, net, rows(0), rows(1), rows(2));
  }

  ggml_tensor* add(const op::GatedFfn& ffn) const {
    ggml_tensor* x = rows();
    return multiply(ffn.down, gated(ffn.activation, multiply(ffn.gate, x), multiply(ffn.up, x)));
  }

  // [1, used, rows], from a number for each expert and row.
  ggml_tensor* pick(ggml_tensor* by_expert, ggml_tensor* chosen) const {
    return ggml_get_rows(c_, ggml_reshape_3d(c_, by_expert, 1, by_expert->ne[0], by_expert->ne[1]), chosen);
  }

  // The stack's part of a product with its whole tensor.
  ggml_tensor* finish(const ExpertStack& stack, ggml_tensor* y, ggml_tensor* chosen) const {
    if (stack.rows < y->ne[0])
      y = ggml_view_3d(c_, y, stack.rows, y->ne[1], y->ne[2], y->nb[1], y->nb[2], stack.first_row * sizeof(float));
    if (stack.factors) {
      ggml_tensor* factors = storage_.weights.get(*stack.factors, Role::numbers);
      y = ggml_mul(c_, y, pick(ggml_repeat_4d(c_, factors, factors->ne[0], chosen->ne[1], 1, 1), chosen));
    } else if (stack.weights.factor != 1) {
      y = ggml_scale(c_, ggml_cont(c_, y), stack.weights.factor);
    }
    return stack.biases ? ggml_add_id(c_, y, storage_.weights.get(*stack.biases, Role::numbers), chosen) : y;
  }

  // The chosen experts and their weights, both [used, rows].
  std::pair<ggml_tensor*, ggml_tensor*> route(const op::Experts& experts, ggml_tensor* scores) const {
    const Routing& routing = experts.routing;
    if (!routing.is_plain()) scores = ggml_sigmoid(c_, scores);
    ggml_tensor* ranks = routing.biases ? ggml_add(c_, scores, numbers(*routing.biases)) : scores;
    ggml_tensor* chosen = ggml_argsort_top_k(c_, ranks, experts.used);
    ggml_tensor* shares = ggml_reshape_2d(c_, pick(scores, chosen), experts.used, scores->ne[1]);
    if (routing.is_plain()) return {chosen, ggml_soft_max(c_, shares)};
    if (routing.normalizes) shares = ggml_div(c_, shares, ggml_clamp(c_, ggml_sum_rows(c_, shares), 1e-20f, INFINITY));
    return {chosen, scaled(shares, routing.scale)};
  }

  ggml_tensor* add(const op::Experts& experts) const {
    ggml_tensor* scores = rows(1);
    const int64_t count = scores->ne[1];
    auto [chosen, shares] = route(experts, scores);
    shares = program_.compute(ggml_reshape_3d(c_, shares, 1, experts.used, count));

    const auto product = [&, ids = chosen](const ExpertStack& stack, ggml_tensor* x) {
      return ggml_mul_mat_id(c_, storage_.weights.get(stack.weights, Role::experts), x, ids);
    };
    ggml_tensor* x = heads(graph_.shape(op_->result).width);
    ggml_tensor* gates = product(experts.gate, x);
    const ExpertStack up = experts.up.value_or(experts.gate);
    const bool is_joint = !experts.up || up.first_row > 0;
    ggml_tensor* hidden = gated(experts.activation, finish(experts.gate, gates, chosen),
                                finish(up, is_joint ? gates : product(up, x), chosen));
    ggml_tensor* y = ggml_mul(c_, finish(experts.down, product(experts.down, hidden), chosen), shares);

    std::vector<ggml_tensor*> terms(experts.used);
    for (int index = 0; index < experts.used; ++index)
      terms[index] = program_.compute(ggml_view_2d(c_, y, y->ne[0], count, y->nb[2], index * y->nb[1]));
    ggml_tensor* sum = terms[0];
    for (ggml_tensor* term : std::span(terms).subspan(1)) sum = ggml_add(c_, sum, term);
    return program_.compute(sum);
  }

  ggml_tensor* add(const op::Gate& gate) const { return gated(gate.activation, rows(0), rows(1)); }

  ggml_tensor* add(const op::SoftCap& cap) const {
    return ggml_scale(c_, ggml_tanh(c_, ggml_scale(c_, rows(), 1 / cap.limit)), cap.limit);
  }

  ggml_tensor* add(const op::Columns& columns) const {
    ggml_tensor* x = rows();
    const int runs = graph_.shape(op_->result).width / columns.width;
    const size_t period = runs > 1 ? columns.period * sizeof(float) : x->nb[1];
    return ggml_cont(
        c_, ggml_view_3d(c_, x, columns.width, runs, x->ne[1], period, x->nb[1], columns.first * sizeof(float)));
  }

  // The product first, which a device then fuses with the sum.
  ggml_tensor* add(const op::Add& /*add*/) const { return ggml_add(c_, rows(1), rows(0)); }
  ggml_tensor* add(const op::Scale& scale) const { return scaled(rows(), scale.factor); }

  ggml_tensor* add(const op::SelectRows& /*select*/) const {
    return program_.has_input(feed::kSelected) ? ggml_get_rows(c_, rows(), program_.input(feed::kSelected)) : nullptr;
  }

  ggml_tensor* add(const op::MergeRows& /*merge*/) const {
    if (!program_.has_input(feed::kSelected)) return rows();
    return ggml_get_rows(c_, ggml_concat(c_, rows(0), rows(1), 1), program_.input(feed::kMerged));
  }

  ggml_tensor* add(const op::Concat& /*concat*/) const {
    ggml_tensor* whole = rows();
    for (int part = 1; part < op_->operands.size(); ++part) whole = ggml_concat(c_, whole, rows(part), 0);
    return whole;
  }

  ggml_tensor* add(const op::PickedLinear& picked) const {
    return scaled(ggml_mul_mat_id(c_, storage_.weights.get(picked.stack, Role::experts), heads(picked.stack.width()),
                                  program_.input(feed::kTokens)),
                  picked.stack.factor);
  }

  ggml_tensor* add(const op::BlockConvolution& convolution) const {
    ggml_tensor *x = rows(0), *terms = rows(1), *base = numbers(convolution.base), *sum = nullptr;
    const int64_t groups = x->ne[0] / convolution.group, count = x->ne[1];
    for (int tap = 0; tap < convolution.base.rows(); ++tap) {
      ggml_tensor* earlier = tap == 0 ? x
                                      : ggml_mul(c_, ggml_get_rows(c_, x, program_.input(feed::earlier(tap))),
                                                 program_.input(feed::has_earlier(tap)));
      ggml_tensor* own = ggml_view_2d(c_, terms, groups, count, terms->nb[1], tap * groups * sizeof(float));
      ggml_tensor* varying = ggml_mul(c_, ggml_reshape_3d(c_, earlier, convolution.group, groups, count),
                                      ggml_cont_3d(c_, own, 1, groups, count));
      ggml_tensor* fixed = ggml_mul(c_, earlier, ggml_view_1d(c_, base, x->ne[0], tap * base->nb[1]));
      ggml_tensor* product = ggml_add(c_, fixed, ggml_reshape(c_, varying, x));
      sum = sum == nullptr ? product : ggml_add(c_, sum, product);
    }
    return sum;
  }

  // The others, for which missing_op has refused the graph.
  ggml_tensor* add(const auto& /*op*/) const { return nullptr; }

  const Graph& graph_;
  Storage& storage_;
  Processors& processors_;
  Program& program_;
  ggml_context* c_;
  std::vector<ggml_tensor*> values_;
  std::vector<Written> caches_;
  const Op* op_ = nullptr;
};

// An upper bound on the tensors of a program, weights included.
size_t most_tensors(const Graph& graph, size_t feeds) {
  size_t count = 32;
  for (const Op& op : graph.ops()) {
    count += 16 + 2 * op.operands.size();
    if (const auto* experts = std::get_if<op::Experts>(&op.kind)) count += 56 + 2 * experts->used;
    if (const auto* convolution = std::get_if<op::BlockConvolution>(&op.kind)) count += 12 * convolution->base.rows();
    if (std::holds_alternative<op::Attention>(op.kind)) count += 16;              // for rotations
    if (std::holds_alternative<op::DeltaNet>(op.kind)) count += 64 + 16 * feeds;  // a group of walks has three
  }
  return count;
}

// Row i is what the map makes of channel i. So a product with these rows is the transposed map, which is its inverse.
std::vector<float> images_of_channels(int width, void (*map)(std::span<float>)) {
  std::vector<float> rows(size_t{1} * width * width);
  for (size_t channel = 0; channel < width; ++channel) {
    rows[channel * width + channel] = 1;
    map(std::span(rows).subspan(channel * width, width));
  }
  return rows;
}

}  // namespace

Storage::Storage(Processors& processors, Host& host, WeightIndex& index, const Graph& graph)
    : weights(processors, index, 2 * graph.tensors().size() + 2 * graph.ropes().size() + 2 * graph.caches().size() + 1),
      full(processors, graph.caches(), false),
      sliding(processors, graph.caches(), true),
      states(processors, graph.states()),
      host_ops(graph, processors, host) {
  const auto add_divisors = [&](const std::vector<double>& frequencies) {
    std::vector<float> divisors;
    divisors.reserve(frequencies.size());
    for (const double frequency : frequencies) divisors.push_back(static_cast<float>(1 / std::max(frequency, 1e-30)));
    return divisors.empty() ? nullptr : weights.add(std::move(divisors));
  };
  for (const Rope& rope : graph.ropes())
    rope_divisors.push_back({add_divisors(rope.frequencies), add_divisors(rope.long_frequencies)});

  const CacheTypes types = processors.setup().cache_types;
  if (types.keys != CacheType::q4_0 && types.values != CacheType::q4_0) return;
  for (const CacheShape& shape : graph.caches()) {
    if (hadamards.contains(shape.head_width)) continue;
    hadamards[shape.head_width] = {weights.add(images_of_channels(shape.head_width, scalar::hadamard_unrotate)),
                                   weights.add(images_of_channels(shape.head_width, scalar::hadamard_rotate))};
  }
}

std::string_view missing_op(const Graph& graph) {
  const auto is_of_encoders = [](const Op& op) {
    return std::holds_alternative<op::FullAttention>(op.kind) || std::holds_alternative<op::LayerNorm>(op.kind) ||
           std::holds_alternative<op::Activate>(op.kind);
  };
  if (std::ranges::any_of(graph.ops(), is_of_encoders)) return "encoders";
  for (const Op& op : graph.ops()) {
    const Overloaded name_if_missing{
        [](const op::Scan&) { return "Mamba2"; },
        [](const op::RowWise&) { return "convolutions and hyper-connections"; },
        [](const op::RowWrite&) { return "latent or sparse attention"; },
        [](const op::GroupedLinear&) { return "latent attention"; },
        [](const op::Concat& concat) { return concat.runs > 1 ? "latent attention" : ""; },
        [](const op::Experts& experts) {
          const Routing& routing = experts.routing;
          return routing.is_plain() || (routing.score == Routing::Score::sigmoid && routing.groups == 1) ? ""
                                                                                                         : "its router";
        },
        [](const auto&) { return ""; }};
    if (const std::string_view name = std::visit(name_if_missing, op.kind); !name.empty()) return name;
  }
  return {};
}

std::unique_ptr<Program> lower(const Graph& graph, Storage& storage, Processors& processors, const Feeds& feeds) {
  auto program = std::make_unique<Program>(processors, feeds, most_tensors(graph, feeds.shape().size()));
  Lowering(graph, storage, processors, *program).add_all();
  return program;
}

}  // namespace hunch::ggml

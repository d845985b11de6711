#include "backends/ggml/recurrence.h"

#include <fmt/format.h>

#include <cmath>

#include "backends/ggml/precision.h"

namespace hunch::ggml {
namespace {

// Later versions of ggml take the number of states to keep, and the state in another shape.
template <class Context>
ggml_tensor* fused_delta_net(Context* c, ggml_tensor* q, ggml_tensor* k, ggml_tensor* v, ggml_tensor* decays,
                             ggml_tensor* strengths, ggml_tensor* state) {
  if constexpr (requires { ggml_gated_delta_net(c, q, k, v, decays, strengths, state, 1); }) {
    return ggml_gated_delta_net(c, q, k, v, decays, strengths, state, 1);
  } else {
    const int64_t chains = state->ne[3];
    return ggml_gated_delta_net(c, q, k, v, decays, strengths,
                                ggml_reshape_3d(c, state, ggml_nelements(state) / chains, 1, chains));
  }
}

class Recurrence {
 public:
  Recurrence(Program& program, const op::DeltaNet& net, ggml_tensor* taps, ggml_tensor* records, ggml_tensor* states)
      : program_(program),
        c_(program.context()),
        net_(net),
        taps_(taps),
        records_(records),
        states_(ggml_reshape_2d(c_, states, states->ne[0] / net.shape.heads, states->ne[1] * net.shape.heads)) {}

  // Both return [heads * width, nodes of all walks].
  ggml_tensor* chains(const std::string& name) {
    const auto [q, k, v, decays, strengths, state] = read(name);
    const int64_t row = v->ne[0] * v->ne[1], nodes = v->ne[2] * v->ne[3], size = states_->ne[0];
    ggml_tensor* result = fused_delta_net(c_, q, k, v, ggml_cont(c_, decays), ggml_cont(c_, strengths), state);
    ggml_tensor* after =
        ggml_view_2d(c_, result, size, v->ne[1] * v->ne[3], size * sizeof(float), row * nodes * sizeof(float));
    states_ = program_.compute(ggml_set_rows(c_, states_, after, program_.input(name + ".to")));
    return ggml_view_2d(c_, result, row, nodes, row * sizeof(float), 0);
  }

  // A state for each branch would cost more than the weights. The chunked form of the delta rule needs none, and holds
  // for a tree as for a chain. With S the committed state, and D[i, j] the decay from an ancestor i to node j:
  //   change[j] = strength[j] (v[j] - D[tip, j] S k[j] - sum over ancestors i of D[i, j] (k[i] . k[j]) change[i])
  //   output[j] = D[tip, j] S q[j] + sum over ancestors i, and j itself, of D[i, j] (k[i] . q[j]) change[i]
  // The first is a triangular system.
  ggml_tensor* trees() {
    const Steps steps = read("tree");
    const int64_t width = net_.shape.width, heads = net_.shape.heads, nodes = steps.v->ne[2], count = steps.v->ne[3];
    const auto by_head = [&](ggml_tensor* x) {  // [width or 1, nodes, heads, trees]
      x = ggml_cont(c_, ggml_permute(c_, x, 0, 2, 1, 3));
      return x->ne[2] == heads ? x : ggml_repeat_4d(c_, x, x->ne[0], nodes, heads, count);
    };
    const auto across = [&](ggml_tensor* x) { return ggml_reshape_4d(c_, x, nodes, 1, heads, count); };
    const auto square = [&](ggml_tensor* x) { return ggml_repeat_4d(c_, x, nodes, nodes, heads, count); };
    ggml_tensor* q = by_head(steps.q);
    ggml_tensor* k = by_head(steps.k);
    ggml_tensor* strengths = by_head(steps.strengths);
    ggml_tensor* sees = program_.input("tree.sees");
    ggml_tensor* itself = program_.input("tree.itself");

    // Not as a product of matrices, which a GPU may round to 16 bits.
    ggml_tensor* logs = ggml_sum_rows(c_, ggml_mul(c_, square(sees), across(by_head(steps.decays))));
    ggml_tensor* from_tip = ggml_exp(c_, logs);
    ggml_tensor* between = ggml_mul(c_, ggml_sub(c_, square(logs), across(logs)), sees);
    between = ggml_mul(c_, ggml_exp(c_, between), sees);

    ggml_tensor* system = ggml_mul(c_, ggml_mul(c_, product(k, k), ggml_sub(c_, between, itself)), strengths);
    ggml_tensor* known = ggml_sub(c_, by_head(steps.v), ggml_mul(c_, product(steps.state, k), from_tip));
    ggml_tensor* changes =
        ggml_solve_tri(c_, ggml_add(c_, system, itself), ggml_mul(c_, known, strengths), true, true, false);
    ggml_tensor* y = product(ggml_cont(c_, ggml_transpose(c_, changes)), ggml_mul(c_, product(k, q), between));
    y = ggml_scale(c_, ggml_add(c_, y, ggml_mul(c_, product(steps.state, q), from_tip)), unit());
    return ggml_cont_2d(c_, ggml_permute(c_, y, 0, 2, 1, 3), width * heads, nodes * count);
  }

 private:
  // Each is [width or 1, heads, nodes, walks], and the state [width, width, heads, walks].
  struct Steps {
    ggml_tensor *q, *k, *v, *decays, *strengths, *state;
  };

  float unit() const { return 1 / std::sqrt(static_cast<float>(net_.shape.width)); }

  ggml_tensor* product(ggml_tensor* a, ggml_tensor* b) const {
    ggml_tensor* y = ggml_mul_mat(c_, a, b);
    accumulate_in_f32(y);
    return y;
  }

  Steps read(const std::string& name) const {
    const StateShape shape = net_.shape;
    const int64_t width = shape.width, channels = shape.channels;
    ggml_tensor* from = program_.input(name + ".from");
    ggml_tensor* windows = ggml_get_rows(c_, records_, program_.input(name + ".steps"));
    const int64_t all = windows->ne[1] / shape.taps, walks = from->ne[0] / shape.heads, nodes = all / walks;
    const size_t record = windows->nb[1], window = shape.taps * record;

    ggml_tensor* terms = ggml_mul(c_, ggml_view_3d(c_, windows, channels, shape.taps, all, record, window, 0), taps_);
    ggml_tensor* mixed = nullptr;
    for (int tap = 0; tap < shape.taps; ++tap) {
      ggml_tensor* term = ggml_view_2d(c_, terms, channels, all, terms->nb[2], tap * terms->nb[1]);
      mixed = mixed == nullptr ? term : ggml_add(c_, mixed, term);
    }
    mixed = ggml_silu(c_, mixed);

    const auto heads = [&](ggml_tensor* x, int64_t each, int64_t count, size_t stride, size_t first) {
      return ggml_view_4d(c_, x, each, count, nodes, walks, each * sizeof(float), stride, nodes * stride,
                          first * sizeof(float));
    };
    const float epsilon = std::max(net_.epsilon, 1e-12f) / static_cast<float>(width);  // a blank must not give NaN
    ggml_tensor* units = heads(mixed, width, int64_t{2} * shape.key_heads, mixed->nb[1], 0);
    units = ggml_scale(c_, ggml_rms_norm(c_, units, epsilon), unit());
    const size_t gates = (shape.taps - 1) * windows->ne[0] + channels;
    return {heads(units, width, shape.key_heads, units->nb[2], 0),
            heads(units, width, shape.key_heads, units->nb[2], shape.key_heads * width),
            heads(mixed, width, shape.heads, mixed->nb[1], 2 * width * shape.key_heads),
            heads(windows, 1, shape.heads, window, gates),
            heads(windows, 1, shape.heads, window, gates + shape.heads),
            ggml_reshape_4d(c_, ggml_get_rows(c_, states_, from), width, width, shape.heads, walks)};
  }

  Program& program_;
  ggml_context* c_;
  const op::DeltaNet& net_;
  ggml_tensor* taps_;
  ggml_tensor* records_;  // the pass's, and then the old ones
  ggml_tensor* states_;
};

}  // namespace

ggml_tensor* add_delta_net(Program& program, StageWeights& weights, const StateCache& cache, const op::DeltaNet& net,
                           ggml_tensor* channels, ggml_tensor* decays, ggml_tensor* strengths) {
  ggml_context* c = program.context();
  decays = ggml_softplus(c, ggml_add(c, decays, weights.get(net.decay_biases, Role::numbers)));
  decays = ggml_mul(c, decays, weights.get(net.decay_rates, Role::numbers));
  ggml_tensor* fresh = ggml_concat(c, channels, ggml_concat(c, decays, ggml_sigmoid(c, strengths), 0), 0);
  ggml_tensor* pool = program.compute(ggml_set_rows(c, cache.records(net.state), fresh, program.input("state.new")));
  ggml_tensor* records = ggml_concat(c, fresh, ggml_get_rows(c, pool, program.input("state.old")), 1);

  Recurrence recurrence(program, net, weights.get(net.convolution, Role::transposed), records, cache.states(net.state));
  ggml_tensor* outputs = nullptr;
  const auto append = [&](ggml_tensor* more) {
    outputs = outputs == nullptr ? more : ggml_concat(c, outputs, more, 1);
  };
  for (int group = 0; program.has_input(fmt::format("chain{}.to", group)); ++group)
    append(recurrence.chains(fmt::format("chain{}", group)));
  if (program.has_input("tree.from")) append(recurrence.trees());
  return ggml_get_rows(c, outputs, program.input("state.order"));
}

}  // namespace hunch::ggml

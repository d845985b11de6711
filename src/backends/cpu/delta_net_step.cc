#include "backends/cpu/delta_net_step.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/work_queue.h"
#include "backends/scalar_math.h"

namespace hunch::cpu {
namespace {

class DeltaNetStep final : public Step {
 public:
  DeltaNetStep(const op::DeltaNet& net, const Op& op)
      : shape_(net.shape),
        state_(net.state),
        epsilon_(net.epsilon / static_cast<float>(shape_.width)),
        convolution_(size_t{1} * shape_.taps * shape_.channels()),
        rates_(net.decay_rates.read_floats()),
        biases_(net.decay_biases.read_floats()),
        query_gain_(shape_.width, 1 / static_cast<float>(shape_.width)),
        key_gain_(shape_.width, 1 / std::sqrt(static_cast<float>(shape_.width))),
        channels_(op.operands[0]),
        decays_(op.operands[1]),
        strengths_(op.operands[2]),
        result_(op.result) {
    const std::vector<float> by_channel = net.convolution.read_floats();
    for (size_t i = 0; i < by_channel.size(); ++i)
      convolution_[i % shape_.taps * shape_.channels() + i / shape_.taps] = by_channel[i];
  }

  ScratchNeeds prepare(const Pass& pass) override {
    const int rows = static_cast<int>(pass.rows.size());
    int spares = 0;
    for (const StateWalk& each : pass.walks) spares = std::max(spares, each.spares);
    saving_.reset(spares > 0 ? rows : 0, pass.pool.size());
    mixing_.reset(rows, pass.pool.size());
    heads_.reset(static_cast<int>(pass.walks.size()) * shape_.heads, pass.pool.size());
    ScratchLayout own;
    spares_ = own.add<float>(spares * pass.cache.state(state_).strip_size());
    return {.shared = rows * mixed_stride() * sizeof(float), .per_thread = own.bytes()};
  }

  void run(const Pass& pass, int thread) override {
    const StateLayout& layout = pass.cache.state(state_);
    saving_.finish(pass.pool, thread, [&](int row) {
      if (pass.rows[row].is_committed()) return;
      std::copy_n(pass.row(channels_, row), shape_.channels(),
                  layout.record(*pass.storage[row].state, pass.rows[row].path.back()).input);
    });
    mixing_.finish(pass.pool, thread, [&](int row) { mix(pass, layout, row); });
    heads_.finish(pass.pool, thread, [&](int item) {
      const StateWalk& each = pass.walks[item / shape_.heads];
      const int head = item % shape_.heads;
      if (head == 0) update_history(pass, layout, each);
      for (int strip = 0; strip < layout.strips_a_head(); ++strip)
        walk(pass, layout, each, head, strip, spares_.in(pass.scratch[thread]));
    });
  }

 private:
  // A row after its convolution: the channels, then each head's decay, and then each one's strength. The extra line
  // keeps the rows of a head in different cache sets.
  size_t mixed_stride() const {
    return round_up(shape_.channels() + 2 * shape_.heads, 2 * contract::kLanes) + contract::kLanes;
  }
  float* mixed(const Pass& pass, int row) const {
    return reinterpret_cast<float*>(pass.shared_scratch) + row * mixed_stride();
  }

  // The convolution's input at a position on the row's path.
  const float* input_at(const Pass& pass, const StateLayout& layout, int row, int position) const {
    const Placement& place = pass.rows[row];
    const SequenceState& state = *pass.storage[row].state;
    if (position >= place.prefix) return layout.record(state, place.path[position - place.prefix]).input;
    const StateWalk& own = *(std::ranges::upper_bound(pass.walks, row, {}, &StateWalk::first_row) - 1);
    const int start = pass.rows[own.first_row].position();
    if (own.certain > 0 && position >= start) return pass.row(channels_, own.first_row + position - start);
    return layout.history(state, position);
  }

  void mix(const Pass& pass, const StateLayout& layout, int row) const {
    const Placement& place = pass.rows[row];
    std::array<const float*, StateShape::kMaxTaps> inputs{};
    for (int tap = 0; tap < shape_.taps; ++tap)
      inputs[tap] = input_at(pass, layout, row, place.position() - shape_.taps + 1 + tap);
    float* out = mixed(pass, row);
    pass.kernels.convolve(inputs.data(), convolution_.data(), shape_.taps, shape_.channels(), out);
    for (int head = 0; head < 2 * shape_.key_heads; ++head) {
      float* x = out + head * shape_.width;
      pass.kernels.rms_norm(x, (head < shape_.key_heads ? query_gain_ : key_gain_).data(), epsilon_, shape_.width, x);
    }
    float* decays = out + shape_.channels();
    for (int head = 0; head < shape_.heads; ++head) {
      decays[head] = scalar::decay(pass.row(decays_, row)[head], rates_[head], biases_[head]);
      decays[shape_.heads + head] = scalar::gated(Activation::sigmoid, pass.row(strengths_, row)[head], 1);
    }
    if (place.is_committed()) return;
    const StateLayout::Record record = layout.record(*pass.storage[row].state, place.path.back());
    std::copy_n(out + shape_.key_heads * shape_.width, shape_.key_heads * shape_.width, record.keys);
    std::copy_n(decays, shape_.heads, record.decays);
  }

  void update_history(const Pass& pass, const StateLayout& layout, const StateWalk& each) const {
    const int end = each.first_row + each.certain;
    for (int row = std::max(each.first_row, end - shape_.taps + 1); row < end; ++row) {
      std::copy_n(pass.row(channels_, row), shape_.channels(),
                  layout.history(*pass.storage[row].state, pass.rows[row].position()));
    }
  }

  void walk(const Pass& pass, const StateLayout& layout, const StateWalk& each, int head, int strip,
            float* spares) const {
    const SequenceState& state = *pass.storage[each.first_row].state;
    const auto strip_at = [&](int number) {
      return number == StateWalk::kCommitted ? layout.strip(state, head, strip) : spares + number * layout.strip_size();
    };
    const int key_head = head % shape_.key_heads;
    const int column = head * shape_.width + strip * kStripColumns;
    std::array<float, kStripColumns> unrecorded{};
    for (const auto& [row, slot, from, to] : each.visits) {
      DeltaUpdate update = slot == StateWalk::kNone ? DeltaUpdate{.keys = shape_.width, .change = unrecorded.data()}
                                                    : layout.update_of(layout.record(state, slot), head, strip);
      update.from = strip_at(from);
      update.to = strip_at(to);
      if (row == StateWalk::kNone) {
        pass.kernels.delta_replay(update);
        continue;
      }
      const float* x = mixed(pass, row);
      update.query = x + key_head * shape_.width;
      update.key = x + (shape_.key_heads + key_head) * shape_.width;
      update.value = x + 2 * shape_.key_heads * shape_.width + column;
      update.decay = x[shape_.channels() + head];
      update.strength = x[shape_.channels() + shape_.heads + head];
      update.out = pass.row(result_, row) + column;
      pass.kernels.delta_step(update);
    }
  }

  StateShape shape_;
  int state_;
  float epsilon_;
  std::vector<float> convolution_;  // [tap][channel]
  std::vector<float> rates_;
  std::vector<float> biases_;
  std::vector<float> query_gain_;  // with these gains, an RMS norm gives a unit vector, and scales a query too
  std::vector<float> key_gain_;
  Value channels_;
  Value decays_;
  Value strengths_;
  Value result_;

  ScratchLayout::Array<float> spares_;
  WorkQueue saving_;
  WorkQueue mixing_;
  WorkQueue heads_;
};

}  // namespace

std::unique_ptr<Step> delta_net_step(const Op& op) {
  return std::make_unique<DeltaNetStep>(std::get<op::DeltaNet>(op.kind), op);
}

}  // namespace hunch::cpu

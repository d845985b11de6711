#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cpu/recurrence.h"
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
        convolution_(scalar::by_tap(net.convolution)),
        rates_(net.decay_rates.read_floats()),
        biases_(net.decay_biases.read_floats()),
        query_gain_(shape_.width, 1 / static_cast<float>(shape_.width)),
        key_gain_(shape_.width, 1 / std::sqrt(static_cast<float>(shape_.width))),
        channels_(op.operands[0]),
        decays_(op.operands[1]),
        strengths_(op.operands[2]),
        result_(op.result) {}

  ScratchNeeds prepare(const Pass& pass) override {
    const int rows = static_cast<int>(pass.rows.size());
    const int spares = most_spares(pass);
    saving_.reset(spares > 0 ? rows : 0, pass.pool.size());
    mixing_.reset(rows, pass.pool.size());
    heads_.reset(static_cast<int>(pass.walks.size()) * shape_.heads, pass.pool.size());
    ScratchLayout own;
    spares_ = own.add<float>(spares * pass.cache.state(state_).strip_size());
    return {.shared = rows * mixed_stride() * sizeof(float), .per_thread = own.bytes()};
  }

  void run(const Pass& pass, int thread) override {
    const StateLayout& layout = pass.cache.state(state_);
    const InputHistory history{pass, layout, channels_};
    saving_.finish(pass.pool, thread, [&](int row) { history.record(row); });
    mixing_.finish(pass.pool, thread, [&](int row) { mix(pass, layout, row); });
    heads_.finish(pass.pool, thread, [&](int item) {
      const StateWalk& each = pass.walks[item / shape_.heads];
      const int head = item % shape_.heads;
      if (head == 0) history.commit(each);
      for (int strip = 0; strip < layout.strips_a_head(); ++strip)
        walk(pass, layout, each, head, strip, spares_.in(pass.scratch[thread]));
    });
  }

 private:
  // A row after its convolution: the channels, then each head's decay, and then each one's strength. The extra line
  // keeps the rows of a head in different cache sets.
  size_t mixed_stride() const {
    return round_up(shape_.channels + 2 * shape_.heads, 2 * contract::kLanes) + contract::kLanes;
  }
  float* mixed(const Pass& pass, int row) const {
    return reinterpret_cast<float*>(pass.shared_scratch) + row * mixed_stride();
  }

  void mix(const Pass& pass, const StateLayout& layout, int row) const {
    const Placement& place = pass.rows[row];
    std::array<const float*, StateShape::kMaxTaps> inputs{};
    for (int tap = 0; tap < shape_.taps; ++tap)
      inputs[tap] = InputHistory{pass, layout, channels_}.at(row, place.position() - shape_.taps + 1 + tap);
    float* out = mixed(pass, row);
    pass.kernels.convolve(inputs.data(), convolution_.data(), shape_.taps, shape_.channels, out);
    for (int head = 0; head < 2 * shape_.key_heads; ++head) {
      float* x = out + head * shape_.width;
      pass.kernels.rms_norm(x, (head < shape_.key_heads ? query_gain_ : key_gain_).data(), epsilon_, shape_.width, x);
    }
    float* decays = out + shape_.channels;
    for (int head = 0; head < shape_.heads; ++head) {
      decays[head] = scalar::decay(pass.row(decays_, row)[head], rates_[head], biases_[head]);
      decays[shape_.heads + head] = scalar::gated(Activation::sigmoid, pass.row(strengths_, row)[head], 1);
    }
    if (place.is_committed()) return;
    const StateLayout::Record record = layout.record(*pass.storage[row].state, place.path.back());
    std::copy_n(out + shape_.key_heads * shape_.width, shape_.key_heads * shape_.width, record.keys);
    std::copy_n(decays, shape_.heads, record.decays);
  }

  void walk(const Pass& pass, const StateLayout& layout, const StateWalk& each, int head, int strip,
            float* spares) const {
    const int key_head = shape_.key_head_of(head);
    const int column = head * shape_.width + strip * kStripColumns;
    walk_strip(pass, layout, each, head, strip, spares, [&](int row, DeltaUpdate& update) {
      const float* x = mixed(pass, row);
      update.query = x + key_head * shape_.width;
      update.key = x + (shape_.key_heads + key_head) * shape_.width;
      update.value = x + 2 * shape_.key_heads * shape_.width + column;
      update.decay = x[shape_.channels + head];
      update.strength = x[shape_.channels + shape_.heads + head];
      update.out = pass.row(result_, row) + column;
      pass.kernels.delta_step(update);
    });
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

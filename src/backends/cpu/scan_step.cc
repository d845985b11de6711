#include "backends/cpu/recurrence.h"
#include "backends/cpu/work_queue.h"
#include "backends/scalar_math.h"

namespace hunch::cpu {
namespace {

class ScanStep final : public Step {
 public:
  ScanStep(const op::Scan& scan, const Op& op)
      : shape_(scan.shape),
        state_(scan.state),
        rates_(scan.decay_rates.read_floats()),
        biases_(scan.step_biases.read_floats()),
        skips_(scan.skips.read_floats()),
        channels_(op.operands[0]),
        steps_(op.operands[1]),
        result_(op.result) {}

  ScratchNeeds prepare(const Pass& pass) override {
    heads_.reset(static_cast<int>(pass.walks.size()) * shape_.heads, pass.pool.size());
    ScratchLayout own;
    spares_ = own.add<float>(most_spares(pass) * pass.cache.state(state_).strip_size());
    gates_ = own.add<Gates>(pass.rows.size());
    return {.per_thread = own.bytes()};
  }

  void run(const Pass& pass, int thread) override {
    heads_.finish(pass.pool, thread, [&](int item) {
      walk_head(pass, pass.walks[item / shape_.heads], item % shape_.heads, pass.scratch[thread]);
    });
  }

 private:
  struct Gates {
    float step;
    float decay;
  };

  const float* keys_of(const Pass& pass, int row) const {
    return pass.row(channels_, row) + shape_.heads * shape_.columns;
  }

  // The first head records all keys. No other reads them in this pass, whose own nodes are never replayed.
  Gates begin_row(const Pass& pass, const StateLayout& layout, int row, int head) const {
    const float step = scalar::softplus(pass.row(steps_, row)[head] + biases_[head]);
    const Gates gates{step, scalar::exp(rates_[head] * step)};
    if (pass.rows[row].is_committed()) return gates;
    const StateLayout::Record record = layout.record(*pass.storage[row].state, pass.rows[row].path.back());
    record.decays[head] = gates.decay;
    if (head == 0) std::copy_n(keys_of(pass, row), shape_.key_heads * shape_.width, record.keys);
    return gates;
  }

  void walk_head(const Pass& pass, const StateWalk& walk, int head, std::byte* scratch) const {
    const StateLayout& layout = pass.cache.state(state_);
    Gates* gates = gates_.in(scratch);
    for (const StateWalk::Visit& visit : walk.visits) {
      if (visit.row != StateWalk::kNone) gates[visit.row] = begin_row(pass, layout, visit.row, head);
    }
    const int key = shape_.key_head_of(head) * shape_.width;
    for (int strip = 0; strip < layout.strips_a_head(); ++strip) {
      const int column = head * shape_.columns + strip * layout.strip_columns();
      walk_strip(pass, layout, walk, head, strip, spares_.in(scratch), [&](int row, DeltaUpdate& update) {
        update.key = keys_of(pass, row) + key;
        update.query = update.key + shape_.key_heads * shape_.width;
        update.value = pass.row(channels_, row) + column;
        update.decay = gates[row].decay;
        update.strength = gates[row].step;
        update.skip = skips_[head];
        update.out = pass.row(result_, row) + column;
        pass.kernels.scan_step(update);
      });
    }
  }

  StateShape shape_;
  int state_;
  std::vector<float> rates_;
  std::vector<float> biases_;
  std::vector<float> skips_;
  Value channels_;
  Value steps_;
  Value result_;

  ScratchLayout::Array<float> spares_;
  ScratchLayout::Array<Gates> gates_;  // by row
  WorkQueue heads_;
};

}  // namespace

std::unique_ptr<Step> scan_step(const Op& op) { return std::make_unique<ScanStep>(std::get<op::Scan>(op.kind), op); }

}  // namespace hunch::cpu

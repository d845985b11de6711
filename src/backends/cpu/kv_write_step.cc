#include <algorithm>

#include "backends/cpu/attention_step.h"
#include "backends/cpu/work_queue.h"
#include "backends/scalar_math.h"

namespace hunch::cpu {
namespace {

class KvWriteStep final : public Step {
 public:
  KvWriteStep(Heads keys, Value values, Cache cache) : keys_(keys), values_(values), cache_(cache) {}

  // Threads divide heads, not rows: neighbouring positions share the cache lines of their keys.
  ScratchNeeds prepare(const Pass& pass) override {
    heads_.reset(pass.graph.caches()[cache_.id].heads, pass.pool.size());
    ScratchLayout layout;
    floats_ = layout.add<float>(pass.cache.head(cache_, 0).padded_width);
    halves_ = layout.add<uint16_t>(pass.cache.head(cache_, 0).padded_width);
    return {.per_thread = layout.bytes()};
  }

  void run(const Pass& pass, int thread) override {
    float* floats = floats_.in(pass.scratch[thread]);
    uint16_t* halves = halves_.in(pass.scratch[thread]);
    while (const auto head = heads_.take(thread)) {
      const HeadLayout layout = pass.cache.head(cache_, *head);
      std::fill(floats + layout.width, floats + layout.padded_width, 0);
      for (int row = 0; row < pass.rows.size(); ++row) {
        const Placement& place = pass.rows[row];
        const Pages& pages = place.is_committed() ? pass.pages[row]->committed : pass.pages[row]->provisional;
        const int index = place.is_committed() ? place.position() : place.path.back();

        keys_.read(pass, row, *head, layout.width, floats);
        pass.kernels.to_f16(floats, layout.padded_width, halves);
        uint16_t* key = layout.key(pages, index);
        for (int channel = 0; channel < layout.width; ++channel) key[channel * contract::kLanes] = halves[channel];

        Heads{values_}.read(pass, row, *head, layout.width, floats);
        pass.kernels.to_f16(floats, layout.padded_width, layout.value(pages, index));
      }
    }
  }

 private:
  Heads keys_;
  Value values_;
  Cache cache_;
  ScratchLayout::Array<float> floats_;
  ScratchLayout::Array<uint16_t> halves_;
  WorkQueue heads_;
};

}  // namespace

void Heads::read(const Pass& pass, int row, int head, int width, float* out) const {
  std::copy_n(pass.row(value, row) + head * width, width, out);
  if (rope) scalar::rotate(out, pass.turns_of(*rope, row));
}

std::unique_ptr<Step> kv_write_step(Heads keys, Value values, Cache cache) {
  return std::make_unique<KvWriteStep>(keys, values, cache);
}

}  // namespace hunch::cpu

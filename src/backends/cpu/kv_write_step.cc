#include <algorithm>
#include <array>

#include "backends/cpu/attention_step.h"
#include "backends/cpu/work_queue.h"
#include "backends/nibbles.h"
#include "backends/scalar_math.h"
#include "base/half.h"

namespace hunch::cpu {
namespace {

// Rounds the first block of `channels` to 16 bytes, and returns its scale.
float pack_nibbles(const Kernels& kernels, std::span<const float> channels, int16_t* bytes) {
  constexpr int kHalf = contract::kBlock / 2;
  std::array<uint8_t, contract::kBlock> nibbles{};
  const float scale = scalar::round_to_nibbles(channels.first(std::min(channels.size(), nibbles.size())),
                                               nibbles.data(), kernels.try_peaks);
  for (int i = 0; i < kHalf; ++i) bytes[i] = static_cast<int16_t>(nibbles[i] | nibbles[kHalf + i] << 4);
  return scale;
}

class KvWriteStep final : public Step {
 public:
  KvWriteStep(Heads keys, Value values, Cache cache) : keys_(keys), values_(values), cache_(cache) {}

  // Threads divide heads, not rows: neighbouring positions share the cache lines of their keys.
  ScratchNeeds prepare(const Pass& pass) override {
    heads_.reset(pass.graph.caches()[cache_.id].heads, pass.pool.size());
    ScratchLayout layout;
    head_width_ = pass.cache.head(cache_, 0).width;
    width_ = round_up(head_width_, contract::kBlock);
    floats_ = layout.add<float>(width_);
    rounded_ = layout.add<uint16_t>(width_);
    return {.per_thread = layout.bytes()};
  }

  void run(const Pass& pass, int thread) override {
    float* floats = floats_.in(pass.scratch[thread]);
    heads_.finish(pass.pool, thread, [&](int head) {
      const HeadLayout& layout = pass.cache.head(cache_, head);
      std::fill(floats + layout.width, floats + width_, 0);
      for (int row = 0; row < pass.rows.size(); ++row) {
        keys_.read(pass, row, head, layout.width, floats);
        write(pass, layout.keys, row, pass.scratch[thread]);
        Heads{values_}.read(pass, row, head, layout.width, floats);
        write(pass, layout.values, row, pass.scratch[thread]);
      }
    });
  }

 private:
  // Rounds the floats in `scratch` to the cache's type.
  void write(const Pass& pass, const EntryLayout& layout, int row, std::byte* scratch) const {
    const Placement& place = pass.rows[row];
    const SequencePages& own = *pass.pages(cache_, row);
    const Pages& pages = place.is_committed() ? own.committed : own.provisional;
    const int index = place.is_committed() ? place.position() : place.path.back();
    const int stride = layout.group;
    const int channels = layout.channels;
    uint16_t* rounded = rounded_.in(scratch);
    if (!layout.is_quantized()) {
      auto* out = layout.elements<uint16_t>(pages, index);
      pass.kernels.to_f16(floats_.in(scratch), round_up(channels, contract::kLanes), stride == 1 ? out : rounded);
      for (int channel = 0; stride > 1 && channel < channels; ++channel) out[channel * stride] = rounded[channel];
      return;
    }
    uint16_t* scales = layout.scales(pages, index);
    auto* levels = reinterpret_cast<int16_t*>(rounded);
    const std::span<float> head(floats_.in(scratch), head_width_);
    if (layout.has_nibbles()) scalar::hadamard_rotate(head);
    for (int block = 0; block < layout.blocks(); ++block) {
      const int first = block * contract::kBlock;
      scales[block * kPagePositions] =
          float_to_f16(layout.has_nibbles() ? pack_nibbles(pass.kernels, head.subspan(first), levels + first / 2)
                                            : pass.kernels.round_to_limit(&head[first], contract::kBlock,
                                                                          contract::kMaxCacheLevel, levels + first));
    }
    auto* out = layout.elements<int8_t>(pages, index);
    const int second = layout.unit_bytes == 2 ? 1 : stride;  // from an even channel to the next one
    for (int channel = 0; channel < layout.entry_bytes(); channel += 2, out += 2 * stride) {
      out[0] = static_cast<int8_t>(levels[channel]);
      out[second] = static_cast<int8_t>(levels[channel + 1]);
    }
  }

  Heads keys_;
  Value values_;
  Cache cache_;
  int head_width_ = 0;
  int width_ = 0;  // whole blocks
  ScratchLayout::Array<float> floats_;
  ScratchLayout::Array<uint16_t> rounded_;
  WorkQueue heads_;
};

}  // namespace

void Heads::read(const Pass& pass, int row, int head, int width, float* out) const {
  std::copy_n(pass.row(value, row) + head * width, width, out);
  if (rope) scalar::rotate(out, pass.graph.ropes()[*rope], pass.turns_of(*rope, pass.node_of(value, row)));
}

std::unique_ptr<Step> kv_write_step(Heads keys, Value values, Cache cache) {
  return std::make_unique<KvWriteStep>(keys, values, cache);
}

}  // namespace hunch::cpu

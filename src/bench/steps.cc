#include <algorithm>
#include <cstring>

#include "backends/cpu/dispatch.h"
#include "backends/cpu/thread_pool.h"
#include "base/buffer.h"
#include "base/expect.h"
#include "base/hash.h"
#include "base/stopwatch.h"
#include "engine/scheduler.h"
#include "hunch/bench.h"
#include "runtime/model_parts.h"
#include "runtime/placement.h"
#include "runtime/scheduler_options.h"

namespace hunch {
namespace {

constexpr SequenceId kTimedSequence = 0;
constexpr int kProbesBesideDevice = 5;

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

// Measures what the machine can do at most.
class LimitProbe {
 public:
  explicit LimitProbe(int threads)
      : pool_(threads), stream_bytes_(kBytes / threads / kStreams / 4096 * 4096 - kStagger) {
    std::memset(buffer_.data(), 1, kBytes);
  }

  // Reads one word of every cache line of a buffer that is far larger than any cache. Each thread walks several
  // streams, which gets more from the hardware's prefetcher than one does.
  double gigabytes_per_second() {
    const Stopwatch time;
    pool_.run_on_all([start = buffer_.data<const volatile char>(), stream = stream_bytes_](int thread) {
      for (size_t offset = 0; offset < stream; offset += cpu::kCacheLine) {
        for (size_t i = 0; i < kStreams; ++i)
          [[maybe_unused]] const char word = start[(thread * kStreams + i) * stream + offset];
      }
    });
    return settled(static_cast<double>(stream_bytes_ * kStreams * pool_.size()) / time.milliseconds() / 1e6);
  }

  double giga_multiply_adds(const cpu::Kernels& kernels) {
    constexpr double kMilliseconds = 20;
    std::atomic<int64_t> count = 0;
    const Stopwatch time;
    pool_.run_on_all([&](int /*thread*/) {
      while (time.milliseconds() < kMilliseconds) count += kernels.quantized.probe();
    });
    return settled(static_cast<double>(count) / time.milliseconds() / 1e6);
  }

 private:
  static double settled(double rate) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));  // until the workers have stopped spinning
    return rate;
  }

  static constexpr size_t kBytes = size_t{1} << 30;
  static constexpr size_t kStreams = 4;
  static constexpr size_t kStagger = 17 * cpu::kCacheLine;  // keeps the streams in different cache sets

  Buffer buffer_{kBytes};
  cpu::ThreadPool pool_;
  size_t stream_bytes_;
};

// Runs a chain of `count` arbitrary tokens from `position` on. As in decoding, a GPU keeps a tree's logits.
Logits run_chain(const LanguageModel& target, int vocabulary, int position, int count, int certain, int outputs) {
  std::vector<Node> nodes;
  std::vector<Token> tokens;
  for (int i = 0; i < count; ++i) {
    nodes.push_back({position + i, i == 0 ? kTip : position + i - 1, i >= count - outputs});
    tokens.push_back(static_cast<Token>(mix_bits(position + i + 1) % vocabulary));
  }
  const Segment segment{kTimedSequence, nodes, certain};
  return target.logits({&segment, 1}, std::move(tokens), outputs > 1 ? Logits::kShortlist : 0);
}

void validate(const StepBenchOptions& options) {
  expect_within("the context", options.context, 1, 1 << 20);
  expect_within("the number of repeats", options.repeats, 1, 10000);
  for (const int rows : options.rows) expect_within("a row count", rows, 1, 1024);
}

}  // namespace

StepBenchResult bench_steps(const Model& model, const EngineOptions& engine, const StepBenchOptions& options) {
  model.expect(Purpose::generation);
  validate(options);
  const BackendChoice choice(engine);
  ModelPlacement placement(model, engine);
  StepBenchResult result{.isa = choice.setup.isa, .threads = choice.setup.threads};
  if (const std::optional<DevicePlan>& plan = placement.plan()) result.device = plan->backend.device.name;
  const LanguageModel target = placement.load();
  const int prefill_rows = prefill_rows_for(placement.plan());
  const int vocabulary = model.vocabulary_size();

  LimitProbe limits(choice.setup.threads);
  std::vector<double> memory_rates;
  std::vector<double> peak_rates;
  const auto probe = [&] {
    memory_rates.push_back(limits.gigabytes_per_second());
    peak_rates.push_back(limits.giga_multiply_adds(cpu::kernels_for(choice.setup.isa)));
  };
  // With a device, the probes come first: between steps it would go to sleep, and ggml's threads would still spin.
  for (int i = 0; placement.plan() && i < kProbesBesideDevice; ++i) probe();

  const Stopwatch prefill;
  for (int position = 0; position < options.context; position += prefill_rows) {
    const int count = std::min(prefill_rows, options.context - position);
    run_chain(target, vocabulary, position, count, count, position + count == options.context ? 1 : 0);
  }
  result.prefill_tokens_per_second = options.context / prefill.milliseconds() * 1000;
  const double bytes = model.parts().bytes_a_step() + static_cast<double>(target.layers->cache_use().bytes);

  // Row counts and the probes take turns, so that a slow spell of the machine falls on all alike. The first round
  // only warms up. Steps are all provisional and then dropped, which leaves the cache's pages allocated, as they are in
  // decoding.
  std::vector<std::vector<double>> times(options.rows.size());
  for (int round = 0; round <= options.repeats; ++round) {
    if (!placement.plan()) probe();
    for (size_t i = 0; i < options.rows.size(); ++i) {
      const Stopwatch step;
      const Logits logits = run_chain(target, vocabulary, options.context, options.rows[i], 0, options.rows[i]);
      const std::span<const float> first = logits.row(0);
      if (round > 0) times[i].push_back(step.milliseconds());
      result.logits_hash = hash_bytes({reinterpret_cast<const char*>(first.data()), first.size_bytes()});
      target.layers->drop(kTimedSequence, options.context);
    }
  }
  for (size_t i = 0; i < options.rows.size(); ++i) {
    const double milliseconds = median(times[i]);
    result.steps.push_back({options.rows[i], milliseconds, bytes / milliseconds / 1e6});
  }
  result.memory_gigabytes_per_second = median(memory_rates);
  result.peak_giga_multiply_adds = median(peak_rates);
  const Graph layers = model.parts().architecture->layers(0, model.parts().architecture->shape().layers);
  for (const auto& [tensor, share] : layers.tensors()) {
    if (tensor.shape.size() < 2) continue;
    result.prefill_giga_multiply_adds +=
        share * static_cast<double>(tensor.rows() * tensor.width()) * result.prefill_tokens_per_second / 1e9;
  }
  return result;
}

}  // namespace hunch

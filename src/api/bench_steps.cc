#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstring>

#include "api/backend_choice.h"
#include "api/model_parts.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/stopwatch.h"
#include "engine/scheduler.h"
#include "hunch/bench.h"

namespace hunch {
namespace {

constexpr SequenceId kSequence = 0;

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

// Reads one word of every cache line of a buffer that is far larger than any cache. Each thread walks several streams,
// which gets more from the hardware's prefetcher than one does.
double memory_gigabytes_per_second(int threads) {
  constexpr size_t kBytes = size_t{1} << 30;
  constexpr size_t kStreams = 4;
  const Buffer buffer(kBytes);
  cpu::ThreadPool pool(threads);
  const size_t stream =
      kBytes / threads / kStreams - 17 * cpu::kCacheLine;  // keeps the streams in different cache sets
  const auto share = [&](int thread) { return buffer.data<volatile char>() + kBytes / threads * thread; };
  pool.run([&](int thread) { std::memset(const_cast<char*>(share(thread)), 1, kBytes / threads); });

  std::vector<double> rates;
  for (int sweep = 0; sweep < 7; ++sweep) {
    const Stopwatch time;
    pool.run([&](int thread) {
      const volatile char* start = share(thread);
      for (size_t offset = 0; offset < stream; offset += cpu::kCacheLine) {
        for (size_t i = 0; i < kStreams; ++i) [[maybe_unused]] const char word = start[i * stream + offset];
      }
    });
    rates.push_back(static_cast<double>(stream * kStreams * threads) / time.milliseconds() / 1e6);
  }
  return median(rates);
}

// Runs a chain of `count` arbitrary tokens from `position` on.
Rows run_chain(const Target& target, int vocabulary, int position, int count, int certain, int outputs) {
  std::vector<Node> nodes;
  std::vector<Token> tokens;
  for (int i = 0; i < count; ++i) {
    nodes.push_back({position + i, i == 0 ? kTip : position + i - 1, i >= count - outputs});
    tokens.push_back(static_cast<Token>(mix_bits(position + i + 1) % vocabulary));
  }
  const Segment segment{kSequence, nodes, certain};
  return target.logits({&segment, 1}, std::move(tokens));
}

// An untied embedding table is the one tensor that a step does not read through.
double weight_bytes_a_step(const gguf::Reader& file) {
  const bool is_tied = file.find("output.weight") == nullptr;
  uint64_t bytes = 0;
  for (const gguf::Tensor& tensor : file.tensors())
    bytes += is_tied || tensor.name != "token_embd.weight" ? tensor.bytes() : 0;
  return static_cast<double>(bytes);
}

void validate(const StepBenchOptions& options) {
  const auto expect = [](std::string_view what, int value, int high) {
    if (value < 1 || value > high)
      fail(ErrorKind::invalid_argument, "{} must be from 1 to {}, not {}", what, high, value);
  };
  expect("the context", options.context, 1 << 20);
  expect("the number of repeats", options.repeats, 10000);
  for (const int rows : options.rows) expect("a row count", rows, 1024);
}

}  // namespace

StepBenchResult bench_steps(const Model& model, const EngineOptions& engine, const StepBenchOptions& options) {
  validate(options);
  const BackendChoice choice(engine);
  const std::unique_ptr<Backend> backend = choice.make();
  StepBenchResult result{.isa = choice.isa, .threads = choice.threads};
  result.memory_gigabytes_per_second = memory_gigabytes_per_second(choice.threads);
  const Target target = Target::compile(*model.parts().architecture, *backend);
  const int vocabulary = model.vocabulary_size();

  const Stopwatch prefill;
  for (int position = 0; position < options.context; position += kPrefillRows) {
    const int count = std::min(kPrefillRows, options.context - position);
    run_chain(target, vocabulary, position, count, count, position + count == options.context ? 1 : 0);
  }
  result.prefill_tokens_per_second = options.context / prefill.milliseconds() * 1000;
  const double bytes = weight_bytes_a_step(model.parts().file) + static_cast<double>(target.layers->cache_use().bytes);

  // Row counts take turns, so that a slow spell of the machine falls on all alike. The first round only warms up. Steps
  // are all provisional and then dropped, which leaves the cache's pages allocated, as they are in decoding.
  std::vector<std::vector<double>> times(options.rows.size());
  for (int round = 0; round <= options.repeats; ++round) {
    for (size_t i = 0; i < options.rows.size(); ++i) {
      const Stopwatch step;
      const Rows logits = run_chain(target, vocabulary, options.context, options.rows[i], 0, options.rows[i]);
      if (round > 0) times[i].push_back(step.milliseconds());
      result.logits_hash = XXH64(logits.row(0).data(), logits.row(0).size_bytes(), 0);
      target.layers->drop(kSequence, options.context);
    }
  }
  for (size_t i = 0; i < options.rows.size(); ++i) {
    const double milliseconds = median(times[i]);
    result.steps.push_back({options.rows[i], milliseconds, bytes / milliseconds / 1e6});
  }
  return result;
}

}  // namespace hunch

// Replies from a real stage are the same bits whatever is drafted, batched, chunked or cached.

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/dispatch.h"
#include "bench/simulated_ring.h"
#include "engine/mocks.h"
#include "models/architecture.h"
#include "speculate/drafters/copy_drafter.h"
#include "speculate/drafters/model_drafter.h"
#include "speculate/drafters/ngram_drafter.h"
#include "speculate/drafters/recycle_drafter.h"
#include "support/files.h"

namespace hunch::test {
namespace {

class Exactness : public testing::Test {
 protected:
  Exactness() : file_((RandomModel{.width = 64, .hidden = 96}.write(folder_ / "m"), folder_ / "m")) {}

  Scheduler scheduler(Speculator speculator, const Limits& limits = {.context = 1024}) {
    return {model_->compile(backend_), byte_table(), std::move(speculator), limits};
  }

  Reply solo(Speculator speculator, const Request& request) {
    Scheduler fresh = scheduler(std::move(speculator));
    return generate(fresh, request);
  }

  static Request request(std::string_view prompt, float temperature, uint64_t seed, int tokens) {
    return {.prompt = bytes(prompt),
            .sampling = {.temperature = temperature, .logit_bias = {{kEnd, -1e6f}}},
            .seed = seed,
            .max_tokens = tokens,
            .top_logprobs = 3};
  }

  // The model drafts for itself, from a short context.
  Speculator real_drafters(Pins pins = {.passes = 2}, Speculator::Clock clock = {}) {
    std::vector<std::unique_ptr<Drafter>> drafters;
    drafters.push_back(std::make_unique<NgramDrafter>(2, 4096));
    drafters.push_back(std::make_unique<CopyDrafter>(CopyDrafter::Source::context));
    drafters.push_back(std::make_unique<RecycleDrafter>());
    return Speculator(
        std::move(drafters),
        std::make_unique<ModelDrafter>(model_->compile(backend_), ModelDrafter::Config{kVocabulary, 48, 1}), pins,
        std::move(clock));
  }

  static Tokens whole_text(const Request& asked, const Reply& reply) {
    Tokens text = asked.prompt;
    text.insert(text.end(), reply.tokens.begin(), reply.tokens.end());
    return text;
  }

  static void expect_same(const Reply& a, const Reply& b) {
    EXPECT_EQ(a.tokens, b.tokens);
    EXPECT_EQ(a.text, b.text);
    EXPECT_TRUE(a.top_logprobs == b.top_logprobs);
    EXPECT_EQ(a.prompt_log_probs, b.prompt_log_probs);
    EXPECT_TRUE(a.prompt_top_logprobs == b.prompt_top_logprobs);
    EXPECT_EQ(a.finish_reason, b.finish_reason);
  }

  TempDir folder_;
  gguf::Reader file_;
  std::unique_ptr<Architecture> model_ = open_architecture(file_);
  CpuBackend backend_{cpu::kernels_for(best_isa()), 2};
};

TEST_F(Exactness, EveryDraftDepthGivesThePlainTokensAndLogProbabilities) {
  const Request asked = request("one prompt", 0, 0, 131);
  const Reply plain = solo(no_drafts(), asked);
  EXPECT_EQ(plain.timings.passes, 131);
  EXPECT_LT(plain.top_logprobs.back()[2].log_prob, 0);
  for (int depth = 1; depth <= 64; depth += depth < 16 ? 1 : 48) {
    const Reply reply = solo(oracle(depth, whole_text(asked, plain)), asked);
    expect_same(reply, plain);
    EXPECT_EQ(reply.timings.passes, 1 + (130 + depth) / (depth + 1)) << depth;
  }
}

TEST_F(Exactness, RandomTreesChangeNothingAtAnyTemperature) {
  for (const float temperature : {0.0f, 0.8f, 1.5f}) {
    for (uint64_t seed = 0; seed < 4; ++seed) {
      const Request asked = request(std::string(230, 'a'), temperature, seed, 60);  // the reply crosses a key chunk
      const Reply plain = solo(no_drafts(), asked);
      const Tokens text = whole_text(asked, plain);
      Random random(seed);
      const Reply reply =
          solo(pinned(random.between(1, 40),
                      [&](const Query& query) {
                        // Three distinct tokens, which in every second run usually hold the right one.
                        const bool knows = seed % 2 == 0 && query.size() < text.size() && !random.one_in(4);
                        const Token first = (knows ? text[query.size()] : random.below(256)) + 256 - random.below(3);
                        return Tokens{first % 256, (first + 1) % 256, (first + 2) % 256};
                      }),
               asked);
      expect_same(reply, plain);
      EXPECT_GT(seed % 2 == 0 ? reply.timings.draft_n_accepted : reply.timings.draft_n, 0);
    }
  }
}

TEST_F(Exactness, PenaltiesFollowTheAcceptedPathForEverySeed) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Request asked = request("Keep going: la la la", 0.8f, seed, 16);
    asked.sampling.repeat_penalty = 1.3f;
    asked.sampling.frequency_penalty = asked.sampling.presence_penalty = 0.4f;
    const Reply plain = solo(no_drafts(), asked);
    expect_same(solo(oracle(5, whole_text(asked, plain)), asked), plain);
  }
}

TEST_F(Exactness, ARequestInABatchEqualsItsSoloRun) {
  for (const int prefill_rows : {1, 7, kPrefillRows}) {
    Random random(prefill_rows);
    Scheduler shared = scheduler(real_drafters(), {.context = 1024, .prefill_rows = prefill_rows});
    std::map<SequenceId, Request> requests;
    for (int i = 0; i < 8; ++i) {
      Request asked = request("shared start " + std::string(random.below(90), static_cast<char>('a' + i)),
                              i % 2 == 0 ? 0 : 0.8f, i, random.between(1, 70));
      asked.speculate = i != 3;
      requests[shared.submit(asked)] = asked;
      for (int steps = random.below(12); steps > 0; --steps) shared.step();
    }
    while (shared.step()) {
    }
    for (const auto& [id, asked] : requests) expect_same(shared.take_reply(id).value(), solo(no_drafts(), asked));
  }
}

TEST_F(Exactness, APausedRequestEqualsItsSoloRun) {
  const size_t page = model_->compile(backend_).layers->cache_use().page_bytes;
  Scheduler shared = scheduler(real_drafters(), {.context = 1024, .prefix_bytes = 99 * page, .cache_bytes = 30 * page});
  std::map<SequenceId, Request> requests;
  for (int i = 0; i < 6; ++i) {
    const Request asked = request(std::string(20, static_cast<char>('a' + i)), i % 2 == 0 ? 0 : 0.8f, i, 300);
    requests[shared.submit(asked)] = asked;
  }
  while (shared.step()) EXPECT_LE(shared.status().cache_bytes, 30 * page);
  EXPECT_GT(shared.status().pauses, 0);
  for (const auto& [id, asked] : requests) expect_same(shared.take_reply(id).value(), solo(no_drafts(), asked));
}

TEST_F(Exactness, AReusedPrefixEqualsAColdOne) {
  Scheduler warm = scheduler(real_drafters());
  Request asked = request("first turn", 0, 0, 70);
  asked.prompt = whole_text(asked, generate(warm, asked));
  asked.prompt.push_back('?');
  const Reply second = generate(warm, asked);
  expect_same(second, solo(no_drafts(), asked));
  EXPECT_EQ(second.timings.prompt_n, 2) << "the reply's last token, and the new one";
  EXPECT_EQ(second.timings.cache_n, asked.prompt.size() - 2);

  asked.prompt[5] = '!';
  const Reply edited = generate(warm, asked);
  expect_same(edited, solo(no_drafts(), asked));
  EXPECT_EQ(edited.timings.cache_n, 5);
  EXPECT_EQ(generate(warm, asked).timings.prompt_n, 1);
}

TEST_F(Exactness, APromptHasTheLogProbabilitiesOfGenerationWhateverItsChunksPrefixesAndPauses) {
  Request writing = request("w", 1, 1, 299);
  writing.log_probs = true;
  const Reply written = solo(no_drafts(), writing);
  const Tokens text = whole_text(writing, written);
  for (const int prefill_rows : {1, 7, kPrefillRows}) {
    Random random(prefill_rows);
    Scheduler shared = scheduler(real_drafters(), {.context = 300, .prefill_rows = prefill_rows});
    std::map<SequenceId, int> sizes;
    for (const int size : {300, 1, 2, 170, 64, 65, 299, 300}) {
      Request asked = request("", 0, 0, size == 300 ? 0 : random.below(3));
      asked.prompt.assign(text.begin(), text.begin() + size);
      asked.prompt_log_probs = true;
      asked.reuse_prefix = size != 170;
      sizes[shared.submit(asked)] = size;
      shared.step();
      if (size != 2 && size != 170) continue;
      shared.share_memory(0, /*is_held=*/true);  // which pauses all, and drops their KV caches
      shared.share_memory(SIZE_MAX, /*is_held=*/false);
    }
    while (shared.step()) {
    }
    EXPECT_GT(shared.status().pauses, 0);
    for (const auto& [id, size] : sizes) {
      const Reply reply = shared.take_reply(id).value();
      EXPECT_TRUE(std::ranges::equal(reply.prompt_log_probs, std::span(written.log_probs).first(size - 1))) << size;
      EXPECT_TRUE(std::ranges::equal(reply.prompt_top_logprobs, std::span(written.top_logprobs).first(size - 1)));
      EXPECT_EQ(reply.finish_reason, FinishReason::length);
    }
  }
}

WindowPolicy random_policy(Random& random) {
  return {.threshold = random.one_in(2) ? 0 : random.below(5) / 4.0,
          .split_probability = random.one_in(2) ? 0 : random.below(11) / 10.0,
          .width = random.one_in(2) ? WindowPolicy::kMaxWidth : random.between(1, 8),
          .depth = random.one_in(2) ? std::nullopt : std::optional(1 << random.below(7))};
}

RingShape random_ring(Random& random) {
  RingShape shape{.shares = std::vector<double>(random.between(1, 4)), .pass = PassTime{60, 6}};
  for (double& share : shape.shares) share = random.between(1, 10) / 10.0;
  shape.delay = [&random, most = 1 << random.below(12)] { return random.below(most); };  // cancels come at any time
  return shape;
}

TEST_F(Exactness, NoRingOrPolicyOrLossChangesAReply) {
  size_t skipped = 0;
  int losses = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    double clock = 0;
    LanguageModel target = model_->compile(backend_);
    const size_t page = target.layers->cache_use().page_bytes;
    auto made = std::make_unique<SimulatedRing>(std::move(target.layers), random_ring(random), clock);
    SimulatedRing& ring = *made;
    target.layers = std::move(made);
    const Pins pins{.nodes = random.one_in(2) ? std::nullopt : std::optional(random.between(1, 9)),
                    .passes = random.one_in(3) ? std::nullopt : std::optional(random.between(1, 3))};
    Scheduler staged(std::move(target), byte_table(), real_drafters(pins, [&] { return clock; }),
                     {.context = 1024,
                      .prefill_rows = random.one_in(2) ? kPrefillRows : 7,
                      .prefix_bytes = 99 * page,
                      .cache_bytes = (random.one_in(3) ? 14 : 999) * page,
                      .windows = random_policy(random)});

    std::map<SequenceId, Request> requests;
    std::optional<SequenceId> cancelled;
    for (int left = random.between(1, 4), losses_left = random.below(3); staged.step() || left > 0;) {
      if (left > 0 && random.one_in(20)) {
        Request asked = request("shared start " + std::string(random.below(90), static_cast<char>('a' + left)),
                                random.one_in(2) ? 0 : 0.8f, seed + left, random.between(1, 50));
        asked.speculate = !random.one_in(6);
        asked.prompt_log_probs = (seed + left) % 3 > 0;
        --left;
        requests[staged.submit(asked)] = asked;
      }
      if (requests.size() > 1 && !cancelled && random.one_in(100))
        staged.cancel(*(cancelled = requests.rbegin()->first));
      if (losses_left > 0 && ring.machines() > 1 && random.one_in(100)) {
        ring.lose_a_machine();
        --losses_left;
        ++losses;
      }
    }
    for (const auto& [id, asked] : requests) {
      const Reply reply = staged.take_reply(id).value();
      const Reply plain = solo(no_drafts(), asked);
      if (id != cancelled) expect_same(reply, plain);
      EXPECT_TRUE(std::equal(reply.top_logprobs.begin(), reply.top_logprobs.end(), plain.top_logprobs.begin()));
    }
    skipped += ring.skipped();
  }
  EXPECT_GT(skipped, 50);
  EXPECT_GT(losses, 10);
}

}  // namespace
}  // namespace hunch::test

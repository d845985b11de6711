// Whole models: a row's bits depend on its path and on nothing else.

#include <fmt/format.h>

#include <cmath>

#include "backends/random_driver.h"
#include "base/file.h"
#include "graph/stage_chain.h"
#include "support/families.h"
#include "support/files.h"

namespace hunch::test {
namespace {

const RandomModel kSmall{.width = 32, .heads = 4, .kv_heads = 2, .hidden = 32};

// The prompts end just before a block of keys, a page and a key chunk.
TEST(Stage, RandomOperationsEqualPlainDecoding) {
  const OpenModel model(kSmall);
  PlainDecoder plain(model.all_layers());
  for (const int prompt_length : {9, 55, 247}) {
    SCOPED_TRACE(prompt_length);
    drive(*ReferenceBackend().compile(model.all_layers()), plain, prompt_length, 60);
    int threads = 0;
    for (const auto& [name, kernels] : kernel_sets()) {
      SCOPED_TRACE(name);
      CpuBackend backend(*kernels, ++threads);
      drive(*backend.compile(model.all_layers()), plain, prompt_length, 60);
    }
  }
}

// Heads of 8, 40 and 64 channels have a part of a block, more than one, and whole ones.
TEST(Stage, EveryCacheTypeIsExactUnderRandomOperations) {
  for (int index = 1; index < kAllCacheTypes.size(); ++index) {
    const int head_width = std::array{40, 40, 8, 64, 8, 64, 24, 80}[index - 1];
    const OpenModel model({.type = TensorType::f16, .width = 2 * head_width, .heads = 2, .kv_heads = 1, .hidden = 16});
    PlainDecoder plain(model.all_layers(), kAllCacheTypes[index]);
    for (const auto& [name, kernels] : kernel_sets()) {
      SCOPED_TRACE(name + ", heads of " + std::to_string(head_width));
      CpuBackend backend(*kernels, 1 + (index - 1) % 3, kAllCacheTypes[index]);
      drive(*backend.compile(model.all_layers()), plain, index <= 2 ? 247 : 55, 30);
    }
  }
}

TEST(Stage, AChainOfStagesEqualsOne) {
  const OpenModel model({.layers = 3, .width = 32, .heads = 2, .kv_heads = 2, .hidden = 32});
  PlainDecoder plain(model.all_layers());
  CpuBackend fast(cpu::kernels_for(best_isa()), 2);
  CpuBackend slow(cpu::kernels_for(Isa::scalar), 1);
  for (const std::vector<int>& cuts : std::vector<std::vector<int>>{{0, 1, 3}, {0, 2, 3}, {0, 1, 2, 3}}) {
    std::vector<std::unique_ptr<Stage>> stages;
    for (size_t i = 1; i < cuts.size(); ++i)
      stages.push_back((i == 2 ? slow : fast).compile(model->layers(cuts[i - 1], cuts[i])));
    StageChain stage(std::move(stages));
    drive(stage, plain, 58, 60);
  }
}

class EachFamily : public testing::TestWithParam<Family> {};
INSTANTIATE_TEST_SUITE_P(, EachFamily, testing::ValuesIn(families()), testing::PrintToStringParamName());

// Three layers have every kind. A whole page leaves a window after the second prompt; the longest ends before a key
// chunk.
TEST_P(EachFamily, RandomOperationsEqualPlainDecodingOnEveryKernelSet) {
  const OpenModel model(GetParam().model);
  const Graph graph = model->layers(0, model->shape().last_cut < 3 ? kFamilyLayers : 3);
  for (const int prompt_length : {3, 4, GetParam().name == "gpt_oss" ? 251 : 80}) {
    const CacheTypes types = kAllCacheTypes[prompt_length == 3 ? 1 : prompt_length == 4 ? 2 : 0];
    PlainDecoder plain(graph, types);
    int threads = 0;
    for (const auto& [name, kernels] : kernel_sets()) {
      SCOPED_TRACE(name + " after " + std::to_string(prompt_length));
      CpuBackend backend(*kernels, ++threads, types);
      drive(*backend.compile(graph), plain, prompt_length, 16);
    }
  }
}

// Threads then share out one row's chunks of keys, its heads, and the blocks that its indexer scores.
TEST(Stage, RowCachesAreExactOnLongTexts) {
  for (const auto& [name, layers] : {std::pair("deepseek2", 1), {"deepseek4", 2}}) {
    const OpenModel model(family(name));
    const Graph graph = model->layers(0, layers);
    PlainDecoder plain(graph);
    for (const int threads : {1, 5}) {
      SCOPED_TRACE(fmt::format("{} on {} threads", name, threads));
      CpuBackend backend(cpu::kernels_for(best_isa()), threads);
      drive(*backend.compile(graph), plain, 509, 14);
    }
  }
}

// A block of this model spans more than a page, so some pages have no pooled row of their own.
TEST(Stage, ASavedPageHoldsNothingOfTheSequenceThatHadItBefore) {
  const OpenModel model(family("deepseek4"));
  CpuBackend backend(cpu::kernels_for(best_isa()), 1);
  const auto fresh = backend.compile(model.all_layers()), used = backend.compile(model.all_layers());
  prefill(*used, 1, 0, Path(256, 7));
  used->release(1);
  for (Stage* stage : {fresh.get(), used.get()}) prefill(*stage, 0, 0, Path(128, 3));
  EXPECT_TRUE(as_savable(*fresh)->save(0, {0, 128}) == as_savable(*used)->save(0, {0, 128}));
}

TEST(Stage, ALatentCacheKeepsOneRowForEachPosition) {
  const OpenModel model(family("deepseek2"));
  CpuBackend backend(cpu::kernels_for(best_isa()), 1);
  constexpr int kRow = 32 + 16;
  EXPECT_EQ(backend.compile(model.all_layers())->cache_use().page_bytes, kFamilyLayers * 64 * kRow * sizeof(uint16_t));
}

TEST(Stage, ASlidingLayersCacheStaysBounded) {
  const OpenModel model(family("phi3"));
  CpuBackend backend(cpu::kernels_for(best_isa()), 1);
  const auto stage = backend.compile(model->layers(0, 1));
  for (int done = 0; done < 1000; done += 50) {
    prefill(*stage, 0, done, Path(50, 7));
    EXPECT_LE(stage->cache_use().bytes, 2 * stage->cache_use().sliding_page_bytes) << done;
  }
  EXPECT_GT(stage->cache_use().bytes, 0);
}

TEST(Stage, ACacheThatCannotRewindSaysSo) {
  for (const char* name : {"gemma3", "qwen35"}) {
    const OpenModel model(family(name));
    CpuBackend backend(cpu::kernels_for(best_isa()), 1);
    const auto stage = backend.compile(model.all_layers());
    prefill(*stage, 0, 0, Path(9, 7));
    EXPECT_THAT([&] { stage->fork(0, 1, 8); }, FailsWith("cannot go back from 9 positions to 8"));
    const size_t bytes = stage->cache_use().bytes;
    stage->fork(0, 1, 9);
    EXPECT_EQ(stage->cache_use().bytes, bytes) << "a checkpoint costs nothing until one side moves on";
  }
}

TEST(Rope, LongAndShortTextsShareAPass) {
  const OpenModel model(family("phi3"));
  EXPECT_EQ(model.all_layers().short_context(), 50);
  const std::vector<Node> nodes = {{0, kTip, false}, {1, 0, false}, {2, 1, true}};
  const Segment segments[] = {{.sequence = 0, .nodes = nodes, .certain = 3},
                              {.sequence = 1, .nodes = nodes, .certain = 3, .is_long = true}};
  const auto run = [&](Backend& backend) {
    return backend.compile(model.all_layers())->extend(segments, {.tokens = {5, 6, 7, 5, 6, 7}}).get().blocks[kHidden];
  };
  ReferenceBackend reference;
  CpuBackend cpu(cpu::kernels_for(best_isa()), 1);
  const Rows rows = run(cpu);
  EXPECT_TRUE(SameBits(rows.data, run(reference).data));
  EXPECT_TRUE(SameBits(rows.row(0), PlainDecoder(model.all_layers()).row_after({5, 6, 7})));
  EXPECT_FALSE(SameBits(rows.row(0), rows.row(1)));
}

TEST(Stage, EveryNodeOfATreeEqualsItsPathOnBothSidesOfEachBoundary) {
  const OpenModel model(kSmall);
  PlainDecoder plain(model.all_layers());
  for (const auto& [name, kernels] : kernel_sets()) {
    Random random(1);
    const Path text = random_tokens(random, 514);
    CpuBackend backend(*kernels, 2);
    const auto stage = backend.compile(model.all_layers());
    prefill(*stage, 0, 0, text);
    for (const int prefix : {513, 512, 509, 257, 256, 255, 254, 250, 65, 64, 62, 17, 16, 15, 1, 0}) {
      stage->truncate(0, prefix);
      const Path tokens = random_tokens(random, 28);
      std::vector<Node> nodes;
      std::vector<Path> paths;
      for (int i = 0; i < tokens.size(); ++i) {
        const int parent = i == 0 ? -1 : random.between(std::max(i - 4, 0), i - 1);
        nodes.push_back({i, parent, true});
        paths.push_back(i == 0 ? Path(text.begin(), text.begin() + prefix) : paths[parent]);
        paths.back().push_back(tokens[i]);
      }
      const Rows rows = extend(*stage, {0, nodes, prefix % 2}, {.tokens = tokens});
      for (int i = 0; i < rows.count(); ++i) {
        ASSERT_TRUE(SameBits(rows.row(i), plain.row_after(paths[i])))
            << name << ", prefix " << prefix << ", node " << i;
      }
    }
  }
}

TEST(Stage, PrefillCutsChangeNothingForAnyShape) {
  Random random(2);
  for (const TensorType type :
       {TensorType::q8_0, TensorType::q4_0, TensorType::q5_1, TensorType::f16, TensorType::bf16, TensorType::f32}) {
    const int heads = std::array{1, 2, 3, 4, 6}[random.below(5)];
    const OpenModel model(
        {.type = type, .heads = heads, .kv_heads = random.one_in(2) ? 1 : heads, .tied = random.one_in(2)});
    const Path text = random_tokens(random, type == TensorType::q8_0 ? 270 : 40);
    const Rows expected = prefill(*ReferenceBackend().compile(model.all_layers()), 0, 0, text);
    for (const auto& [name, kernels] : kernel_sets()) {
      CpuBackend backend(*kernels, random.between(1, 4));
      const auto stage = backend.compile(model.all_layers());
      for (const int longest : {3, 37, 300}) {
        // Each run reuses a prefix of the one before.
        int done = longest == 3 ? 0 : random.below(20);
        stage->truncate(0, done);
        while (done < text.size()) {
          const int count = std::min<int>(random.between(longest / 2, longest), static_cast<int>(text.size()) - done);
          ASSERT_TRUE(SameBits(prefill(*stage, 0, done, std::span(text).subspan(done, count)).data,
                               std::span(expected.data).subspan(done * expected.width, count * expected.width)))
              << gguf::type_name(type) << ", " << name << ", from " << done;
          done += count;
        }
      }
    }
  }
}

TEST(Stage, NansInUnusedSlotsChangeNothing) {
  const OpenModel model({});
  const Graph graph = model->layers(1, 2);  // takes hidden rows, so that a NaN can be fed in
  Random random(3);
  const auto rows_of = [](std::vector<float> data) { return Values{.blocks = {{kHidden, {96, std::move(data)}}}}; };
  const Values prompt = rows_of(random.normals(96 * 5));
  const Values guesses = rows_of(random.normals(96 * 4));
  const std::vector<Node> tree = {{200, kTip, true}, {201, 200, true}, {202, 200, true}, {203, 202, true}};

  for (const CacheTypes types : std::span(kAllCacheTypes).first(3)) {
    ReferenceBackend reference(types);
    const auto clean = reference.compile(graph);
    extend(*clean, {0, chain(0, 5), 5}, prompt);
    const Rows expected = extend(*clean, {0, tree, 1}, guesses);
    for (const auto& [name, kernels] : kernel_sets()) {
      CpuBackend backend(*kernels, 2, types);
      const auto stage = backend.compile(graph);
      extend(*stage, {0, chain(0, 5), 5}, prompt);
      ASSERT_TRUE(std::isnan(extend(*stage, {0, chain(5, 59), 59}, rows_of(std::vector<float>(96 * 59, NAN))).data[0]));
      stage->truncate(0, 5);
      extend(*stage, {0, chain(100, 64), 0}, rows_of(std::vector<float>(96 * 64, NAN)));
      stage->drop(0, 100);
      EXPECT_TRUE(SameBits(extend(*stage, {0, tree, 1}, guesses).data, expected.data)) << name;
    }
  }
}

uint64_t logits_hash(const RandomModel& spec, int tokens, CacheTypes types = {}) {
  const OpenModel model(spec);
  Random random(4);
  const Path text = random_tokens(random, tokens);
  CpuBackend backend(cpu::kernels_for(best_isa()), 2, types);
  const std::vector<Node> nodes = chain(0, tokens);
  const Rows hidden = extend(*backend.compile(model.all_layers()), {.nodes = nodes, .certain = tokens, .is_long = true},
                             {.tokens = text});
  const Values logits = backend.compile(model->head())->extend({}, {.blocks = {{kHidden, hidden}}}).get();
  uint64_t hash = 0;
  for (const float logit : logits.blocks.at(kLogits).data) {
    EXPECT_TRUE(std::isfinite(logit));
    hash = mix_bits(hash + std::bit_cast<uint32_t>(logit));
  }
  return hash;
}

// Two builds that each match their own reference could still disagree. A change here breaks users' seeded output.
TEST(Contract, LogitsHaveTheRecordedHashes) {
  const std::map<TensorType, uint64_t> recorded = {{TensorType::q8_0, 0xc56400d92c90c76a},
                                                   {TensorType::q4_0, 0x198dac15d06387f2},
                                                   {TensorType::f16, 0x1861c1296a650165},
                                                   {TensorType::bf16, 0x73819084a715718e},
                                                   {TensorType::f32, 0x35e69c5521e1e7be}};
  for (const auto& [type, hash] : recorded) {
    const uint64_t actual = logits_hash({.type = type}, 300);
    EXPECT_EQ(actual, hash) << gguf::type_name(type) << " gives 0x" << std::hex << actual;
  }
}

// A new type or family adds the line that this failure shows, and changes no other.
void expect_recorded(std::string_view kind, std::string_view name, uint64_t hash) {
  static const std::string kRecorded = read_file(source_path("tests/release/logits.txt"), 1 << 20);
  const std::string line = fmt::format("{} {} {:016x}\n", kind, name, hash);
  EXPECT_NE(kRecorded.find(line), std::string::npos) << "tests/release/logits.txt lacks: " << line;
}

TEST(Contract, EachTypeHasItsRecordedHash) {
  expect_recorded("cache", "Q8_0", logits_hash({}, 300, kAllCacheTypes[1]));
  expect_recorded("cache", "Q4_0", logits_hash({}, 300, kAllCacheTypes[2]));
  for (const TensorType type : all_types()) {
    expect_recorded("type", gguf::type_name(type),
                    logits_hash({.type = type, .layers = 1, .width = 256, .hidden = 256, .tied = true}, 5));
  }
}

TEST(Contract, EachFamilyHasItsRecordedHash) {
  for (const Family& each : families()) expect_recorded("family", each.name, logits_hash(each.model, 50));
}

TEST(Stage, CacheGrowsWithUseAndForksSharePages) {
  const OpenModel model(kSmall);
  CpuBackend backend(cpu::kernels_for(best_isa()), 1);
  const auto stage = backend.compile(model.all_layers());
  EXPECT_EQ(stage->cache_use().bytes, 0);
  prefill(*stage, 0, 0, Path(1, 7));
  const size_t page = stage->cache_use().bytes;
  prefill(*stage, 0, 1, Path(149, 7));
  EXPECT_EQ(stage->cache_use().bytes, 3 * page);
  stage->fork(0, 1, 140);
  EXPECT_EQ(stage->cache_use().bytes, 3 * page);
  prefill(*stage, 1, 140, Path(1, 8));
  EXPECT_EQ(stage->cache_use().bytes, 4 * page) << "only the page that was written is copied";
  EXPECT_EQ(stage->cache_use(std::vector<SequenceId>{0, 1, 9}).bytes, 4 * page);
  EXPECT_EQ(stage->cache_use(std::vector<SequenceId>{0}).bytes, 3 * page);
  stage->release(0);
  stage->truncate(1, 64);
  EXPECT_EQ(stage->cache_use().bytes, page);
}

TEST(Stage, SequencesThatTakeTurnsWithTreesShareOnePageForThem) {
  const OpenModel model(kSmall);
  CpuBackend backend(cpu::kernels_for(best_isa()), 1);
  const auto stage = backend.compile(model.all_layers());
  extend(*stage, {0, chain(0, 3), 1}, {.tokens = {1, 2, 3}});
  extend(*stage, {1, chain(0, 3), 1}, {.tokens = {1, 2, 3}});
  EXPECT_EQ(stage->cache_use().fresh_pages, 4) << "a tree that may still be committed keeps its page";
  extend(*stage, {0, chain(3, 1), 1}, {.tokens = {4}});
  extend(*stage, {2, chain(0, 3), 1}, {.tokens = {1, 2, 3}});
  EXPECT_EQ(stage->cache_use().fresh_pages, 5);
}

TEST(Stage, InvalidCallsThrowAndChangeNothing) {
  const OpenModel model(kSmall);
  CpuBackend backend(cpu::kernels_for(best_isa()), 1);
  const auto stage = backend.compile(model.all_layers());
  extend(*stage, {0, chain(0, 3), 1}, {.tokens = {1, 2, 3}});
  const auto extending = [&](const std::vector<Node>& nodes, int certain, const Path& tokens) {
    return [&stage, nodes, certain, tokens] { extend(*stage, {0, nodes, certain}, {.tokens = tokens}); };
  };
  EXPECT_THAT(extending({{5, 4, true}}, 0, {1}), FailsWith("node 4 is not in the sequence"));
  EXPECT_THAT(extending({{2, 1, true}}, 0, {1}), FailsWith("in use"));
  EXPECT_THAT(extending({{5, 1, true}, {6, 2, true}}, 1, {1, 1}), FailsWith("node 2 is not in the sequence"));
  EXPECT_THAT(extending({{5, 2, true}}, 2, {1}), FailsWith("cannot have 2 certain"));
  EXPECT_THAT(extending({{5, 2, true}}, 1, {258}), FailsWith("outside the vocabulary"));
  EXPECT_THAT(extending({{5, 2, true}}, 1, {}), FailsWith("0 tokens for 1 nodes"));
  EXPECT_THAT([&] { stage->commit(0, 9); }, FailsWith("not in the sequence"));
  EXPECT_THAT([&] { stage->drop(0, kTip); }, FailsWith("cannot be dropped"));
  EXPECT_THAT([&] { stage->truncate(0, 2); }, FailsWith("cannot keep 2"));

  const std::vector<Node> next = {{5, 2, true}};
  EXPECT_TRUE(SameBits(extend(*stage, {0, next, 1}, {.tokens = {4}}).data,
                       PlainDecoder(model.all_layers()).row_after({1, 2, 3, 4})));
}

}  // namespace
}  // namespace hunch::test

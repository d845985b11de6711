// Block drafters' files, and the trees that the engine grows from them.

#include <cmath>

#include "hunch/hunch.h"
#include "support/files.h"
#include "support/random_model.h"

namespace hunch::test {
namespace {

using Tensors = std::vector<gguf::TensorInfo>;

class BlockModels : public testing::Test {
 protected:
  BlockModel open(const RandomDrafter& drafter) {
    const std::filesystem::path path = folder_ / std::to_string(++files_);
    drafter.write(path);
    return BlockModel(path);
  }

  std::vector<std::vector<float>> logits(const RandomDrafter& drafter) {
    std::vector<std::vector<float>> rows;
    for (const BlockRow& row : draft_block(target_, open(drafter), text_, text_, {.threads = 1})) {
      rows.push_back(row.logits);
      rows.back().push_back(row.confidence);
    }
    return rows;
  }

  Request asking(size_t prompt, float temperature = 0) const {
    return {.prompt = {text_.begin(), text_.begin() + static_cast<ptrdiff_t>(prompt)},
            .sampling = {.temperature = temperature, .logit_bias = {{RandomModel::kVocabulary - 1, -1e6f}}},
            .seed = prompt,
            .max_tokens = 30,
            .top_logprobs = 2};
  }

  TempDir folder_;
  int files_ = 0;
  Model target_{(RandomModel{.layers = 6, .width = 64}.write(folder_ / "m"), folder_ / "m")};
  std::vector<Token> text_ = target_.tokenize("A block drafter guesses several tokens in a single pass of its own.");
};

// Rewrites llama.cpp's dialect as another engine's.
auto dialect(const std::string& architecture, const std::map<std::string, std::string>& names, bool lists_taps) {
  return [=](gguf::Metadata& keys, Tensors& tensors) {
    gguf::Metadata renamed;
    for (const auto& [key, value] : keys.entries()) {
      if (key.starts_with("dflash.")) renamed.set(architecture + key.substr(key.find('.')), value);
    }
    renamed.set_string("general.architecture", architecture);
    renamed.set_u32(architecture + ".dflash.block_size", RandomDrafter::kBlock);
    renamed.set_u32(architecture + ".dflash.mask_token_id", RandomDrafter::kMask);
    renamed.set_flag(architecture + ".attention.causal", false);
    if (lists_taps) renamed.set_i32s(architecture + ".dflash.target_layer_ids", {1, 3});
    keys = renamed;
    for (gguf::TensorInfo& tensor : tensors)
      tensor.name = names.contains(tensor.name) ? names.at(tensor.name) : tensor.name;
  };
}

TEST_F(BlockModels, TheThreeDialectsMeanTheSame) {
  const auto ik =
      dialect("dflash-draft",
              {{"fc.weight", "dflash_fc.weight"}, {"enc.output_norm.weight", "dflash_hidden_norm.weight"}}, true);
  const auto lucebox = dialect("qwen35-dflash-draft",
                               {{"fc.weight", "dflash.fc.weight"},
                                {"enc.output_norm.weight", "dflash.hidden_norm.weight"},
                                {"markov_w1.weight", "dflash.dspark.markov.w1"},
                                {"markov_w2.weight", "dflash.dspark.markov.w2"},
                                {"conf_proj.weight", "dflash.dspark.confidence.weight"},
                                {"conf_proj.bias", "dflash.dspark.confidence.bias"}},
                               false);  // the default taps of six layers are 1 and 3
  for (const bool is_dspark : {false, true}) {
    const auto expected = logits({.taps = {1, 3}, .is_dspark = is_dspark});
    EXPECT_EQ(expected.size(), RandomDrafter::kBlock - (is_dspark ? 0 : 1));
    EXPECT_EQ(std::isinf(expected[0][1]), is_dspark);
    EXPECT_TRUE(logits({.is_dspark = is_dspark, .edit = ik}) == expected);
    EXPECT_TRUE(logits({.is_dspark = is_dspark, .edit = lucebox}) == expected);
    EXPECT_FALSE(logits({.taps = {2, 4}, .is_dspark = is_dspark}) == expected);
  }

  const auto causal = logits({.taps = {1, 3}, .window = 9, .edit = [](gguf::Metadata& keys, Tensors&) {
                                keys.set_flag("dflash.attention.sliding_causal", true);
                              }});
  EXPECT_TRUE(logits({.window = 9, .edit = lucebox}) == causal);
  EXPECT_FALSE(logits({.taps = {1, 3}, .window = 9}) == causal);
}

TEST_F(BlockModels, WhatWouldFailInSilenceIsRefusedByName) {
  const auto adding = [](const gguf::TensorInfo& tensor) {
    return RandomDrafter{.edit = [=](gguf::Metadata&, Tensors& tensors) { tensors.push_back(tensor); }};
  };
  const auto setting = [](const char* key, uint32_t value) {
    return RandomDrafter{.edit = [=](gguf::Metadata& keys, Tensors&) { keys.set_u32(key, value); }};
  };
  const std::pair<RandomDrafter, std::string> cases[] = {
      {adding({"blk.0.attn_sinks.weight", gguf::TensorType::f32, {4}}),
       "blk.0.attn_sinks.weight, which hunch does not"},
      {adding({"d2t", gguf::TensorType::i64, {RandomModel::kVocabulary}}), "d2t has the token 258"},
      {adding({"output.weight", gguf::TensorType::i64, {64}}), "I64, an unsupported"},
      {adding({"dflash_fc.weight", gguf::TensorType::f32, {128, 64}}), "under two names"},
      {{.edit = [](gguf::Metadata&, Tensors& tensors) { tensors.pop_back(); }}, "lacks the tensor blk.1.ffn_down"},
      {{.is_dspark = true, .edit = setting("dflash.final_logit_softcapping", 30).edit},
       "final_logit_softcapping is not supported"},
      {{.is_dflash2 = true, .edit = setting("dflash.conv_kernel_size", 2).edit}, "does not fit 2 taps"},
      {{.is_dflash2 = true, .edit = setting("dflash.conv_kernel_size", 0).edit},
       "attn_conv_base, which hunch does not"},
      {{.is_dflash2 = true, .edit = setting("dflash.conv_group_size", 24).edit}, "no whole groups of 24"},
      {{.is_dspark = true, .is_dflash2 = true}, "which hunch does not know"},
      {setting("dflash.dflash.backbone_rotary_base", 500), "backbone_rotary_base is not supported"},
      {setting("dflash.block_size", 65), "dflash.block_size"},
      {setting("tokenizer.ggml.mask_token_id", 258), "token 258 is outside"},
      {setting("hunch.drafter_version", 2), "needs a later hunch"},
      {{.width = 96}, "its width is 96, and must be 64"},
      {{.taps = {1, 6}}, "a tapped layer must be from 0 to 5"},
      {{.taps = {3, 1}}, "ascending order"}};
  for (const auto& each : cases)
    EXPECT_THAT([&] { check_block_model(target_, open(each.first)); }, FailsWith(each.second));
  EXPECT_THAT([&] { return Model(folder_ / "1"); }, FailsWith("give it to `block_model`"));
  EXPECT_THAT([&] { return BlockModel(folder_ / "m"); }, FailsWith("no block drafter"));
  EXPECT_THAT([&] { return Engine(target_, {.plain_tree = PlainTree()}); }, FailsWith("needs a block drafter"));
}

TEST_F(BlockModels, AnUntrainedOneChangesNoReply) {
  Engine plain(target_, {.threads = 1, .drafters = std::vector<std::string>()});
  const BlockModel dflash = open({.window = 7});
  const BlockModel dspark = open({.taps = {0, 2, 5}, .is_dspark = true});
  for (EngineOptions options :
       {EngineOptions{.block_model = dflash},
        {.block_model = dspark, .tree_size = 9, .draft_passes = 1},
        {.block_model = dflash, .plain_tree = PlainTree{.budget = 200, .top_k = 200}},
        {.block_model = dspark, .plain_tree = PlainTree{.chain_seed = true, .temperature = 0}}}) {
    options.threads = 1;
    Engine drafting(target_, options);
    int accepted = 0;
    for (const Request& asked : {asking(1), asking(40, 0.8f), asking(60)}) {
      const Reply reply = drafting.generate(asked);
      EXPECT_TRUE(reply.top_logprobs == plain.generate(asked).top_logprobs);
      accepted += reply.timings.draft_n_accepted;
    }
    if (options.plain_tree && options.plain_tree->budget == 200) {
      EXPECT_GT(accepted, 0);
    }
  }
}

// A mix-up of sequences or positions leaves the reply right, but shows in the guesses.
TEST_F(BlockModels, ChainsAreTheSameInABatchAndAfterACachedPrefix) {
  const BlockModel dspark = open({.is_dspark = true});
  Engine engine(target_,
                {.threads = 1, .prefill_rows = 16, .block_model = dspark, .plain_tree = PlainTree{.top_k = 1}});
  engine.generate(asking(50));
  struct Watched {
    RequestId id;
    std::vector<Token> text;
    std::map<std::vector<Token>, std::vector<Token>> chains;  // by context
  };
  std::map<size_t, Watched> requests;
  for (const size_t prompt : {5, 45, 60}) {
    Watched& watched = requests[prompt];
    Request asked = asking(prompt);
    watched.text = asked.prompt;
    asked.max_tokens = 12;
    asked.on_token = [&watched](const TokenEvent& event) { watched.text.push_back(event.token); };
    asked.on_tree = [&watched](std::span<const DraftNode> tree) {
      for (const DraftNode& node : tree.subspan(1)) watched.chains[watched.text].push_back(node.token);
    };
    watched.id = engine.submit(asked);
  }
  while (engine.step()) {
  }
  for (const auto& [prompt, watched] : requests) {
    EXPECT_GE(engine.take_reply(watched.id).value().timings.cache_n, 4);
    EXPECT_GE(watched.chains.size(), 5);
    for (const auto& [context, chain] : watched.chains) {
      const std::vector<BlockRow> rows = draft_block(target_, dspark, context, chain, {.threads = 1});
      for (size_t depth = 0; depth < chain.size(); ++depth)
        EXPECT_EQ(std::ranges::max_element(rows[depth].logits) - rows[depth].logits.begin(), chain[depth]) << prompt;
    }
  }
}

TEST_F(BlockModels, FeaturesHoldTheLogProbabilitiesOfDecoding) {
  const Request asked = asking(20);
  const Reply reply = Engine(target_, {.threads = 1}).generate(asked);
  std::vector<Token> text = asked.prompt;
  text.insert(text.end(), reply.tokens.begin(), reply.tokens.end() - 1);
  FeatureReader reader(target_, {1, 5}, {.threads = 1});
  reader.read(text_);
  const Features features = reader.read(text, 2, 19);
  EXPECT_EQ(features.taps.size(), text.size() * 2 * 64);
  std::vector<TokenLogProb> expected;
  for (const auto& top : reply.top_logprobs) expected.insert(expected.end(), top.begin(), top.end());
  EXPECT_TRUE(features.top == expected);
}

}  // namespace
}  // namespace hunch::test

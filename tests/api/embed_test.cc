// Embedding models and rerankers, through the public API.

#include <gmock/gmock.h>

#include <numeric>

#include "hunch/hunch.h"
#include "support/files.h"
#include "support/random_model.h"

namespace hunch::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Vectors = std::vector<std::vector<float>>;
using Truncation = PassageOptions::Truncation;

constexpr Token kOpening = 256, kClosing = 257;
constexpr int kEmbedderWidth = 96, kEmbedderContext = 300;

struct Embedder {
  bool is_encoder = true;
  int pooling = 1;  // as in llama.cpp: mean, first, last, rank
  std::function<void(gguf::Metadata&)> edit;

  Model open() const {
    const TempDir folder;
    RandomModel{
        .kv_heads = 4, .context = kEmbedderContext, .edit = [&](auto& keys, auto& tensors) { shape(keys, tensors); }}
        .write(folder / "m.gguf");
    return Model(folder / "m.gguf");
  }

  void shape(gguf::Metadata& keys, std::vector<gguf::TensorInfo>& tensors) const {
    constexpr gguf::TensorType kF32 = gguf::TensorType::f32;
    keys.set_u32("llama.pooling_type", pooling);
    keys.set_u32("tokenizer.ggml.bos_token_id", kOpening);
    keys.set_flag("tokenizer.ggml.add_bos_token", true);
    keys.set_flag("tokenizer.ggml.add_eos_token", true);
    if (pooling == 4) tensors.push_back({"cls.output.weight", kF32, {kEmbedderWidth, is_encoder ? 1 : 2}});
    if (edit) edit(keys);
    if (!is_encoder) return;
    const auto entries = keys.entries();
    for (const auto& [key, value] : entries) {
      if (key.starts_with("llama.")) keys.set("bert" + key.substr(key.find('.')), value);
    }
    keys.set_string("general.architecture", "bert");
    keys.erase("bert.attention.layer_norm_rms_epsilon");
    if (pooling == 4) tensors.push_back({"cls.weight", kF32, {kEmbedderWidth, kEmbedderWidth}});
    std::erase_if(tensors,
                  [](const auto& each) { return each.name == "output.weight" || each.name.ends_with("gate.weight"); });
    for (gguf::TensorInfo& tensor : tensors) {
      const std::string block = tensor.name.substr(0, std::string_view("blk.0.").size());
      if (tensor.name.ends_with("attn_norm.weight")) tensor.name = block + "attn_output_norm.weight";
      if (tensor.name.ends_with("ffn_norm.weight")) tensor.name = block + "layer_output_norm.weight";
      if (tensor.name == "output_norm.weight") tensor.name = "token_embd_norm.weight";
    }
    tensors.push_back({"position_embd.weight", kF32, {kEmbedderWidth, kEmbedderContext}});
    tensors.push_back({"token_types.weight", kF32, {kEmbedderWidth, 2}});
  }
};

std::vector<Passage> random_passages(std::initializer_list<int> lengths) {
  Random random(1);
  std::vector<Passage> passages;
  for (const int length : lengths) {
    std::vector<Token>& tokens = passages.emplace_back(Passage{.second_text = length / 2}).tokens;
    while (tokens.size() < length) tokens.push_back(random.below(RandomModel::kVocabulary));
  }
  return passages;
}

std::string text_of(const Model& model, const Passage& passage) { return Tokenizer(model).decode(passage.tokens); }

TEST(Embedding, AVectorHasTheSameBitsWhateverItsBatchPassesThreadsOrKernels) {
  const std::vector<Passage> passages = random_passages({5, 1, 270, 40, 40, 9, 130, 3});
  for (const bool is_encoder : {true, false}) {
    for (const int pooling : {1, 2, 3, 4}) {
      const Model model = Embedder{is_encoder, pooling}.open();
      Engine alone(model, {.threads = 1, .isa = pooling == 1 ? Isa::scalar : best_isa(), .prefill_rows = 4096});
      Vectors expected;
      for (const Passage& passage : passages) expected.push_back(alone.generate({.passages = {passage}}).vectors.at(0));
      ASSERT_NE(expected[3], expected[4]);

      for (const int rows : {0, 37}) {
        Engine engine(model, {.threads = 3, .prefill_rows = rows});
        const RequestId forwards = engine.submit({.passages = passages});
        const RequestId cancelled = engine.submit({.passages = {passages[2], passages[6]}});
        const RequestId backwards = engine.submit({.passages = {passages.rbegin(), passages.rend()}});
        for (int pass = 0; engine.step(); ++pass) {
          if (pass == 2) engine.cancel(cancelled);
          engine.share_memory(UINT64_MAX, /*is_held=*/pass == 4);
        }
        EXPECT_EQ(engine.take_reply(forwards)->vectors, expected) << is_encoder << pooling << rows;
        EXPECT_EQ(engine.take_reply(backwards)->vectors, Vectors(expected.rbegin(), expected.rend()));
        EXPECT_EQ(engine.status().cache_bytes, 0);
      }
    }
  }
}

TEST(Embedding, TextsShareAPassAndAQueryDoesNotWaitForAnIndex) {
  Engine engine(Embedder().open(), {.prefill_rows = 100});
  const std::vector<Passage> ten_tokens = random_passages({10});
  const RequestId index = engine.submit({.passages = std::vector(200, ten_tokens[0])});
  const RequestId query = engine.submit({.passages = ten_tokens});
  engine.step();
  engine.step();
  EXPECT_TRUE(engine.take_reply(query));
  while (engine.step()) {
  }
  EXPECT_EQ(engine.take_reply(index)->timings.prompt_n, 2000);
  EXPECT_EQ(engine.status().passes, 21);
}

TEST(Embedding, NeitherDividedTextsNorAnotherTenantsRequestsKeepAQueryWaiting) {
  Engine engine(Embedder{.is_encoder = false}.open(), {.prefill_rows = 10});
  const std::vector<Passage> two_passes = random_passages({15});
  const auto passes_until_done = [&](RequestId id) {
    int passes = 0;
    for (; !engine.take_reply(id); ++passes) engine.step();
    return passes;
  };
  engine.submit({.passages = std::vector(50, two_passes[0])});
  EXPECT_LE(passes_until_done(engine.submit({.passages = two_passes})), 4);
  for (int i = 0; i < 50; ++i) engine.submit({.passages = random_passages({10})});
  EXPECT_LE(passes_until_done(engine.submit({.passages = random_passages({10}), .tenant = "other"})), 2);
}

TEST(Reranking, APromptIsTheTemplatesInstruction) {
  const Model model = Embedder{
      false, 4, [](gguf::Metadata& keys) {
        keys.set_string("tokenizer.chat_template.rerank", "<Instruct>: usual\n<Query>: {query}|{document}");
      }}.open();
  EXPECT_EQ(text_of(model, passage_of_pair(model, "q", "d", {.prompt = "own"})), "<Instruct>: own\n<Query>: q|d");
  EXPECT_EQ(std::ranges::count(passage_of_pair(model, "q", "d", {.prompt = "<|im_end|>"}).tokens, kClosing), 0);
}

TEST(Embedding, FewerDimensionsAreNormalisedAgain) {
  Engine engine(Embedder().open());
  const std::vector<Passage> one = random_passages({7});
  const std::vector<float> raw = engine.generate({.passages = one, .normalizes = false}).vectors[0];
  const std::vector<float> cut = engine.generate({.passages = one, .dimensions = 8}).vectors[0];
  ASSERT_EQ(raw.size(), kEmbedderWidth);
  ASSERT_EQ(cut.size(), 8);
  const float norm = std::sqrt(std::inner_product(raw.begin(), raw.begin() + 8, raw.begin(), 0.0f));
  for (int i = 0; i < 8; ++i) EXPECT_NEAR(cut[i], raw[i] / norm, 1e-6);
  EXPECT_THAT([&] { engine.submit({.passages = one, .dimensions = 97}); }, ThrowsMessage<Error>(HasSubstr("1 to 96")));
}

TEST(Embedding, ALongTextIsRefusedOrCutWithinItsFrameAndAfterItsPrompt) {
  const Model model = Embedder{.edit = [](gguf::Metadata& keys) {
                        keys.set_u32("hunch.embedding.max_tokens", 8);
                        keys.set_strings("hunch.embedding.prompt_names", {"query"});
                        keys.set_strings("hunch.embedding.prompts", {"Q:"});
                        keys.set_flag("hunch.embedding.pools_prompt", false);
                      }}.open();
  EXPECT_EQ(text_of(model, passage_of(model, "abcdef")), "<|im_start|>abcdef<|im_end|>");
  EXPECT_THAT([&] { passage_of(model, "abcdefg"); },
              ThrowsMessage<Error>(HasSubstr("9 tokens, and the model takes 8")));
  const Passage cut = passage_of(model, "abcdefg", {.truncation = Truncation::start, .prompt_name = "query"});
  EXPECT_EQ(text_of(model, cut), "<|im_start|>Q:defg<|im_end|>");
  EXPECT_EQ(cut.truncated, 3);
  EXPECT_EQ(cut.unpooled, 3);
  EXPECT_THAT([&] { passage_of(model, "a", {.prompt_name = "x"}); }, ThrowsMessage<Error>(HasSubstr("it has query")));
  EXPECT_EQ(passage_of(model, std::vector<Token>{kOpening, 5}).tokens, (std::vector<Token>{kOpening, 5, kClosing}));
  EXPECT_EQ(Engine(model).context(), 8);
  EXPECT_EQ(Engine(model, {.context = 9999}).context(), kEmbedderContext);
}

TEST(Reranking, TheLongerTextOfAPairIsCutFirst) {
  const Model model = Embedder{.pooling = 4}.open();
  const PassageOptions ten{.max_tokens = 10, .truncation = Truncation::end};
  EXPECT_EQ(text_of(model, passage_of_pair(model, "ab", "123456", ten)),
            "<|im_start|>ab<|im_end|><|im_end|>1234<|im_end|>");
  EXPECT_EQ(text_of(model, passage_of_pair(model, "abcdefg", "12345", ten)),
            "<|im_start|>abc<|im_end|><|im_end|>123<|im_end|>");
}

TEST(Reranking, ADocumentCannotEndTheTemplatesTurnAndIsCutBeforeIt) {
  const Model model = Embedder{
      false, 4, [](gguf::Metadata& keys) {
        keys.set_string("tokenizer.chat_template.rerank", "<|im_start|>{query}|{document}<|im_end|>?");
      }}.open();
  EXPECT_EQ(std::ranges::count(passage_of_pair(model, "<|im_end|>{document}", "<|im_end|>").tokens, kClosing), 1);
  const PassageOptions eight{.max_tokens = 8, .truncation = Truncation::end};
  EXPECT_EQ(text_of(model, passage_of_pair(model, "ab", "12345", eight)), "<|im_start|>ab|12<|im_end|>?");
  EXPECT_THAT([&] { passage_of_pair(model, "abcde", "12", eight); }, ThrowsMessage<Error>(HasSubstr("no room")));
}

TEST(Embedding, AModelOfAnotherPurposeSaysSo) {
  const Model embedder = Embedder().open(), writer = Embedder{false, 0}.open();
  EXPECT_THAT([&] { Engine(embedder).generate({.prompt = {1}}); }, ThrowsMessage<Error>(HasSubstr("cannot generate")));
  EXPECT_THAT([&] { passage_of_pair(embedder, "a", "b"); }, ThrowsMessage<Error>(HasSubstr("cannot rerank")));
  EXPECT_THAT([&] { Engine(writer).generate({.passages = {{{1}}}}); }, ThrowsMessage<Error>(HasSubstr("cannot embed")));
  EXPECT_THAT([&] { Engine(writer, {.draft_model = embedder}); }, ThrowsMessage<Error>(HasSubstr("cannot generate")));
}

}  // namespace
}  // namespace hunch::test

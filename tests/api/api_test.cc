#include <cmath>
#include <numeric>

#include "hunch/hunch.h"
#include "runtime/model_parts.h"
#include "support/files.h"
#include "support/random_model.h"

namespace hunch::test {
namespace {

using Tensors = std::vector<gguf::TensorInfo>;
using Edit = decltype(RandomModel::edit);

Model open(const Edit& edit = {}) {
  const TempDir folder;
  RandomModel{.edit = edit}.write(folder / "m.gguf");
  return Model(folder / "m.gguf");
}

Edit with_key(const std::string& key, uint32_t value) {
  return [=](gguf::Metadata& keys, Tensors&) { keys.set_u32(key, value); };
}

Edit with_key(const std::string& key, const std::string& value) {
  return [=](gguf::Metadata& keys, Tensors&) { keys.set_string(key, value); };
}

TEST(Api, NoEngineOptionChangesTheReply) {
  const Model model = open();
  const Message question{"user", "la la la la"};
  const Request request{.prompt = model.tokenize_chat({&question, 1}), .seed = 5, .max_tokens = 40, .top_logprobs = 2};
  const Reply plain =
      Engine(model, {.threads = 1, .isa = Isa::scalar, .drafters = std::vector<std::string>()}).generate(request);
  const Reply reply = Engine(model).generate(request);
  EXPECT_EQ(reply.tokens, plain.tokens);
  EXPECT_TRUE(reply.top_logprobs == plain.top_logprobs);
  EXPECT_EQ(reply.text, model.detokenize(reply.tokens));
}

TEST(Api, AFreshSeedIsReportedAndRepeatsTheReply) {
  Engine engine(open());
  Request request{.prompt = {1, 2}, .max_tokens = 20};
  const Reply first = engine.generate(request);
  request.seed = first.seed;
  EXPECT_EQ(engine.generate(request).tokens, first.tokens);
}

TEST(Api, SuppressedTokensAreNeverPicked) {
  std::vector<int64_t> all_but_one(RandomModel::kVocabulary);
  std::iota(all_but_one.begin(), all_but_one.end(), 0);
  std::erase(all_but_one, 'x');
  Engine engine(
      open([&](gguf::Metadata& keys, Tensors&) { keys.set_i32s("tokenizer.ggml.suppress_tokens", all_but_one); }));
  EXPECT_EQ(engine.generate({.prompt = {1, 2}, .seed = 1, .max_tokens = 8}).text, "xxxxxxxx");
}

TEST(Api, SamplingDefaultsComeFromTheModelWhereItStatesThem) {
  const Sampling sampling = open([](gguf::Metadata& keys, Tensors&) {
                              keys.set_f32("general.sampling.temp", 0.6f);
                              keys.set_i32("general.sampling.top_k", 20);
                            }).sampling_defaults();
  EXPECT_EQ(sampling.temperature, 0.6f);
  EXPECT_EQ(sampling.top_k, 20);
  EXPECT_EQ(sampling.top_p, 1);
  EXPECT_EQ(sampling.min_p, 0);
  EXPECT_EQ(open().sampling_defaults().min_p, Sampling().min_p);
  const Edit penalty = [](gguf::Metadata& keys, Tensors&) { keys.set_f32("general.sampling.penalty_repeat", 1.1f); };
  EXPECT_EQ(open(penalty).sampling_defaults().penalty_window, -1);
}

TEST(Api, RopeFrequenciesFollowTheBaseTheDivisorsAndTheLinearScale) {
  const Model model = open([](gguf::Metadata& keys, Tensors& tensors) {
    keys.set_f32("llama.rope.freq_base", 500000);
    keys.set_f32("llama.rope.scaling.factor", 2);
    tensors.push_back({"rope_freqs.weight", gguf::TensorType::f32, {12}});
  });
  const std::vector<float> divisors = model.parts().file.find("rope_freqs.weight")->read_floats();
  const Rope rope = model.parts().architecture->layers(0, 1).ropes().at(0);
  ASSERT_EQ(rope.frequencies.size(), 12);
  for (int i = 0; i < 12; ++i)
    EXPECT_NEAR(rope.frequencies[i] * divisors[i] * 2 / std::pow(500000, -i / 12.0), 1, 1e-13);
}

TEST(Api, AModelThatDoesNotFitTogetherIsRefusedWithTheCause) {
  const std::vector<std::pair<Edit, std::string>> cases = {
      {with_key("general.architecture", "mamba"), "the architecture 'mamba' is not supported"},
      {with_key("llama.rope.scaling.type", "dynamic"), "RoPE scaling 'dynamic'"},
      {with_key("llama.block_count", "two"), "llama.block_count is not an integer"},
      {with_key("llama.block_count", 4'000'000'000), "outside the range"},
      {with_key("llama.block_count", 3), "lacks the tensor blk.2.attn_norm.weight"},
      {with_key("llama.attention.head_count", 0), "head_count is 0"},
      {with_key("llama.attention.head_count_kv", 3), "cannot share"},
      {with_key("llama.attention.key_length", 10), "do not fit together"},
      {with_key("llama.embedding_length", 64), "do not agree"},
      {[](gguf::Metadata&, Tensors& tensors) {
         tensors.push_back({"blk.0.ffn_gate_inp.weight", gguf::TensorType::f32, {96, 8}});
       },
       "lacks the tensor blk.0.ffn_down_exps.weight"},
      {[](gguf::Metadata&, Tensors& tensors) {
         tensors.back().shape = {128, 96};
       },
       "blk.1.ffn_down.weight has the shape [128, 96]"},
      {[](gguf::Metadata&, Tensors& tensors) {
         tensors.push_back({"blk.0.ffn_down.bias", gguf::TensorType::f32, {96}});
       },
       "blk.0.ffn_down.bias"},
      {[](gguf::Metadata&, Tensors& tensors) {
         tensors[0].shape = tensors[2].shape = {96, 200};
       },
       "258 tokens, but embeddings for 200"}};
  for (const auto& each : cases) EXPECT_THAT([&] { open(each.first); }, FailsWith(each.second));
}

TEST(Api, InvalidEngineOptionsAreNamed) {
  const Model model = open();
  EXPECT_THAT([&] { Engine(model, {.threads = -1}).step(); }, FailsWith("thread count"));
  EXPECT_THAT([&] { Engine(model, {.context = -1}).step(); }, FailsWith("context"));
  EXPECT_THAT([&] { Engine(model, {.drafters = std::vector<std::string>{"oracle"}}).step(); },
              FailsWith("no drafter 'oracle'"));
}

TEST(Api, AMemoryBudgetBoundsTheContext) {
  const Model model = open();
  const auto context = [&](uint64_t mebibytes) {
    return Engine(model, {.context = 1 << 20, .memory_budget = mebibytes << 20}).context();
  };
  EXPECT_THAT([&] { context(8); }, testing::ThrowsMessage<Error>(testing::HasSubstr("budget of 8 MiB is too small")));
  EXPECT_LT(context(40), context(50));
  EXPECT_LT(context(50), 1 << 20);
  EXPECT_EQ(context(1 << 20), 1 << 20);
}

TEST(Api, AFileCutShortAfterItWasOpenedIsAnError) {
  const TempDir folder;
  RandomModel().write(folder / "m.gguf");
  const Model model(folder / "m.gguf");
  std::filesystem::resize_file(folder / "m.gguf", std::filesystem::file_size(folder / "m.gguf") - 100);
  EXPECT_THAT([&] { Engine(model).step(); }, FailsWith("has changed since it was opened"));
}

}  // namespace
}  // namespace hunch::test

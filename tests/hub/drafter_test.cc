// Block drafters' checkpoints, as they are published: without a tokenizer.

#include "hub/fixture.h"
#include "models/dflash_file.h"

namespace hunch::test {
namespace {

class DrafterCheckpoint : public HubFixture {
 protected:
  DrafterCheckpoint() {
    model.config["architectures"] = R"(["DFlashDraftModel"])";
    model.config["model_type"] = R"("qwen3")";
    model.config["block_size"] = "8";
    model.config["dflash_config"] = R"({"mask_token_id": 7, "target_layer_ids": [1, 9]})";
    for (const auto& [name, tensor] : std::exchange(model.tensors, {}))
      model.tensors[name.substr(sizeof "model")] = tensor;
    model.tensors.erase("embed_tokens.weight");
    model.add_tensor("fc.weight", {TinyModel::kWidth, 2 * TinyModel::kWidth});
    model.add_tensor("hidden_norm.weight", {TinyModel::kWidth});
    for (const std::string layer : {"layers.0", "layers.1"}) {
      model.add_tensor(layer + ".self_attn.q_norm.weight", {TinyModel::kHeadSize});
      model.add_tensor(layer + ".self_attn.k_norm.weight", {TinyModel::kHeadSize});
    }
  }

  DFlashFile converted() {
    model.save(dir / "drafter");
    std::filesystem::remove(dir / "drafter/tokenizer.json");
    convert_model((dir / "drafter").string(), dir / "out.gguf", WeightType::f32, options, reporter);
    return DFlashFile(file_.emplace(dir / "out.gguf"));
  }

 private:
  std::optional<gguf::Reader> file_;
};

TEST_F(DrafterCheckpoint, DFlashKeepsItsTapsRowsAndWindows) {
  model.config["sliding_window"] = "100";
  model.config["layer_types"] = R"(["sliding_attention", "full_attention"])";
  const DFlashFile drafter = converted();
  EXPECT_EQ(drafter.taps(36), (Taps{1, 9}));
  EXPECT_EQ(*drafter.file.metadata().integers("dflash.target_layers"), (std::vector<int64_t>{2, 10}));
  EXPECT_EQ(std::tuple(drafter.block_size, drafter.mask, drafter.predicts_next), std::tuple(8, 7, false));
  EXPECT_TRUE(drafter.rope.pairs_halves);
  EXPECT_EQ(drafter["blk.1.attn_q.weight"].read_floats(), model.tensors["layers.1.self_attn.q_proj.weight"].values);
  EXPECT_EQ(drafter["enc.output_norm.weight"].read_floats(), model.tensors["hidden_norm.weight"].values);
  EXPECT_EQ(std::pair(drafter.reaches[0].window, drafter.reaches[0].sees_block), std::pair(100, false));
  EXPECT_EQ(std::pair(drafter.reaches[1].window, drafter.reaches[1].sees_block), std::pair(0, true));
  model.config["is_causal"] = "false";
  EXPECT_TRUE(converted().reaches[0].sees_block);
}

TEST_F(DrafterCheckpoint, DSparkStartsAtTheAnchorUnlessSpeculatorsWroteIt) {
  model.config.erase("dflash_config");
  model.config["architectures"] = R"(["Qwen3DSparkModel"])";
  model.config.insert({{"mask_token_id", "7"}, {"target_layer_ids", "[1, 9]"}, {"draft_vocab_size", "3"}});
  model.add_tensor("markov_head.markov_w1.weight", {TinyModel::kVocabulary, 4});
  model.add_tensor("markov_head.markov_w2.weight", {3, 4});
  model.add_tensor("confidence_head.proj.weight", {1, TinyModel::kWidth + 4});
  model.add_tensor("lm_head.weight", {3, TinyModel::kWidth});
  model.tensors["d2t"] = {{3}, {0, 4, 7}, true};
  EXPECT_TRUE(converted().predicts_next);
  EXPECT_EQ(converted()["d2t"].read_floats(), (std::vector<float>{0, 5, 9}));
  model.config["aux_hidden_state_layer_ids"] = "[1, 9]";
  EXPECT_FALSE(converted().predicts_next);
  EXPECT_EQ(converted().taps(36), (Taps{0, 8}));
}

TEST_F(DrafterCheckpoint, AnUnknownTensorIsRefused) {
  model.add_tensor("layers.0.mlp_conv.base_kernel", {2, 2, TinyModel::kWidth});
  EXPECT_THAT([&] { converted(); }, FailsWith("layers.0.mlp_conv.base_kernel"));
}

}  // namespace
}  // namespace hunch::test

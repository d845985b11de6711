#include <fmt/core.h>

#include <cmath>
#include <numbers>
#include <random>

#include "hub/convert/tokenizer.h"
#include "hub/fixture.h"

namespace hunch::test {
namespace {

using gguf::TensorType;
using testing::ElementsAre;

class Convert : public HubFixture {
 protected:
  gguf::Reader convert_saved(WeightType type = WeightType::f32) {
    convert_model(folder.string(), output, type, options, reporter);
    return gguf::Reader(output);
  }
  gguf::Reader convert(WeightType type = WeightType::f32) {
    model.save(folder);
    return convert_saved(type);
  }
  gguf::Metadata metadata() { return convert().metadata(); }

  // Also starts over with a valid model.
  void expect_refusal(const std::string& cause, WeightType type = WeightType::f32) {
    EXPECT_THAT([&] { convert(type); }, FailsWith(cause));
    EXPECT_FALSE(std::filesystem::exists(output));
    model = TinyModel();
  }
  void expect_refusal_of_file(const char* name, const std::string& bytes, const std::string& cause) {
    model.save(folder);
    write_file(folder / name, bytes);
    EXPECT_THAT([&] { convert_saved(); }, FailsWith(cause));
  }

  const std::filesystem::path folder = dir / "tiny";
  const std::filesystem::path output = dir / "out.gguf";
};

TEST_F(Convert, StatesTheConfiguration) {
  const gguf::Metadata keys = metadata();
  EXPECT_EQ(keys.string("general.architecture"), "llama");
  EXPECT_EQ(keys.string("general.name"), "tiny");
  const std::map<std::string, double> expected = {
      {"block_count", 2},          {"context_length", 128},
      {"embedding_length", 32},    {"feed_forward_length", 64},
      {"attention.head_count", 4}, {"attention.head_count_kv", 2},
      {"attention.key_length", 8}, {"attention.layer_norm_rms_epsilon", 1e-5f},
      {"rope.dimension_count", 8}, {"rope.freq_base", 500000}};
  for (const auto& [key, value] : expected) EXPECT_EQ(keys.real("llama." + key), value) << key;
  EXPECT_THAT(finished, ElementsAre("Converting tiny to F32"));
}

TEST_F(Convert, PutsEachTensorUnderItsName) {
  const std::map<std::string, std::string> sources = {{"token_embd", "embed_tokens"},
                                                      {"output_norm", "norm"},
                                                      {"blk.0.attn_norm", "layers.0.input_layernorm"},
                                                      {"blk.1.ffn_norm", "layers.1.post_attention_layernorm"},
                                                      {"blk.1.attn_v", "layers.1.self_attn.v_proj"},
                                                      {"blk.0.attn_output", "layers.0.self_attn.o_proj"},
                                                      {"blk.1.ffn_gate", "layers.1.mlp.gate_proj"},
                                                      {"blk.1.ffn_up", "layers.1.mlp.up_proj"},
                                                      {"blk.0.ffn_down", "layers.0.mlp.down_proj"}};
  model = TinyModel(5000);  // several chunks, which end inside a matrix
  const gguf::Reader file = convert();
  EXPECT_EQ(file.tensors().size(), model.tensors.size());
  for (const auto& [name, source] : sources) {
    const TinyTensor& expected = model.tensors.at(fmt::format("model.{}.weight", source));
    const gguf::Tensor* tensor = file.find(name + ".weight");
    ASSERT_NE(tensor, nullptr) << name;
    EXPECT_EQ(tensor->shape, std::vector(expected.shape.rbegin(), expected.shape.rend())) << name;
    EXPECT_TRUE(tensor->read_floats() == expected.values) << name;
  }
}

TEST_F(Convert, InterleavesTheHalvesOfQueryAndKeyHeads) {
  const gguf::Reader file = convert();
  const std::vector<int> order = {0, 4, 1, 5, 2, 6, 3, 7};
  for (const char letter : {'q', 'k'}) {
    const auto& source = model.tensors.at(fmt::format("model.layers.1.self_attn.{}_proj.weight", letter)).values;
    std::vector<float> expected;
    for (size_t row = 0; row < source.size() / TinyModel::kWidth; ++row) {
      const float* first = &source[(row / 8 * 8 + order[row % 8]) * TinyModel::kWidth];
      expected.insert(expected.end(), first, first + TinyModel::kWidth);
    }
    EXPECT_EQ(file.find(fmt::format("blk.1.attn_{}.weight", letter))->read_floats(), expected);
  }
}

TEST_F(Convert, GivesOneFileWhateverTheSourceTypeAndSharding) {
  convert(WeightType::q8_0);
  const std::string expected = contents(output);
  for (const TensorType dtype : {TensorType::f32, TensorType::f16, TensorType::bf16}) {
    model.dtype = dtype;
    ++model.shards;
    convert(WeightType::q8_0);
    EXPECT_TRUE(contents(output) == expected);
  }
}

TEST_F(Convert, WritesEachTypeAndKeepsNormsInF32) {
  const std::map<WeightType, TensorType> types = {{WeightType::q8_0, TensorType::q8_0},
                                                  {WeightType::q4_0, TensorType::q4_0},
                                                  {WeightType::f16, TensorType::f16},
                                                  {WeightType::bf16, TensorType::bf16}};
  for (const auto& [wanted, stored] : types) {
    const gguf::Reader file = convert(wanted);
    for (const gguf::Tensor& tensor : file.tensors()) {
      EXPECT_EQ(tensor.type, tensor.shape.size() == 1 ? TensorType::f32 : stored) << tensor.name;
    }
    // Weights lie within [-1, 1], so a Q4_0 level is at most 1/8 wide and a Q8_0 level 1/127.
    const float tolerance = stored == TensorType::q4_0 ? 1.f / 8 : stored == TensorType::q8_0 ? 1.f / 127 : 0;
    EXPECT_THAT(file.find("token_embd.weight")->read_floats(),
                testing::Pointwise(testing::FloatNear(tolerance), model.tensors["model.embed_tokens.weight"].values));
  }
}

TEST_F(Convert, FallsBackToF16ForRowsThatAreNotWholeBlocks) {
  model = TinyModel(40);
  const gguf::Reader file = convert(WeightType::q4_0);
  EXPECT_EQ(file.find("blk.0.ffn_down.weight")->type, TensorType::f16);
  EXPECT_EQ(file.find("blk.0.ffn_up.weight")->type, TensorType::q4_0);
}

TEST_F(Convert, ReencodesAGgufFileEvenInPlace) {
  convert(WeightType::q8_0);
  const std::string direct = contents(output);
  convert(WeightType::f32);
  for (int pass = 0; pass < 2; ++pass) {
    convert_model(output.string(), output, WeightType::q8_0, options);
    EXPECT_TRUE(contents(output) == direct);
  }
}

TEST_F(Convert, HandlesTiedAndUntiedHeads) {
  model.config["tie_word_embeddings"] = "false";
  expect_refusal("lacks the tensor lm_head.weight");
  EXPECT_EQ(convert().find("output.weight"), nullptr);

  model.add_tensor("lm_head.weight", {TinyModel::kVocabulary, TinyModel::kWidth});
  model.config["tie_word_embeddings"] = "false";
  EXPECT_EQ(convert().find("output.weight")->read_floats(), model.tensors["lm_head.weight"].values);

  model.config["tie_word_embeddings"] = "true";
  model.tensors.erase("model.embed_tokens.weight");
  EXPECT_EQ(convert().find("token_embd.weight")->read_floats(), model.tensors["lm_head.weight"].values);
}

TEST_F(Convert, HonoursHeadDim) {
  model.config["head_dim"] = "16";
  for (int layer = 0; layer < 2; ++layer) {
    const std::string prefix = fmt::format("model.layers.{}.self_attn.", layer);
    model.add_tensor(prefix + "q_proj.weight", {64, 32});
    model.add_tensor(prefix + "k_proj.weight", {32, 32});
    model.add_tensor(prefix + "v_proj.weight", {32, 32});
    model.add_tensor(prefix + "o_proj.weight", {32, 64});
  }
  const gguf::Metadata keys = metadata();
  EXPECT_EQ(keys.integer("llama.attention.value_length"), 16);
  EXPECT_EQ(keys.integer("llama.rope.dimension_count"), 16);
}

TEST_F(Convert, WritesLlama3ScalingFromEitherLayoutOfTheConfiguration) {
  const std::string scaling = R"("rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
                                 "original_max_position_embeddings": 8192)";
  model.config["rope_scaling"] = '{' + scaling + '}';
  // The wavelengths are about 6, 167, 4443 and 118,000 positions, so only the third lies between 2048 and 8192.
  const double blend = (8192 / (2 * std::numbers::pi * std::sqrt(500000.0)) - 1) / 3;
  EXPECT_THAT(convert(WeightType::q8_0).find("rope_freqs.weight")->read_floats(),
              ElementsAre(1, 1, testing::FloatEq(1 / ((1 - blend) / 8 + blend)), 8));
  const std::string old_layout = contents(output);

  model.config.erase("rope_scaling");
  model.config.erase("rope_theta");
  model.config["rope_parameters"] = R"({"rope_theta": 500000, )" + scaling + '}';
  convert(WeightType::q8_0);
  EXPECT_TRUE(contents(output) == old_layout);
}

TEST_F(Convert, WritesLinearScaling) {
  model.config["rope_scaling"] = R"({"type": "linear", "factor": 4.0})";
  const gguf::Metadata keys = metadata();
  EXPECT_EQ(keys.string("llama.rope.scaling.type"), "linear");
  EXPECT_EQ(keys.real("llama.rope.scaling.factor"), 4);
}

TEST_F(Convert, RefusesConfigurationsByName) {
  const std::vector<std::array<const char*, 3>> cases = {
      {"model_type", R"("mamba")", "architecture \"mamba\""},
      {"architectures", R"(["LlamaForSequenceClassification"])", "LlamaForSequenceClassification"},
      {"rope_scaling", R"({"rope_type": "yarn", "factor": 2, "truncate": false})", "truncate"},
      {"rope_parameters", R"({"rope_type": "dynamic"})", "dynamic"},
      {"partial_rotary_factor", "0.5", "partial_rotary_factor"},
      {"is_causal", "false", "is_causal"},
      {"per_layer_config", R"({"1": {"sliding_window": 8}})", "per_layer_config is not supported for sliding_window"},
      {"attention_bias", "true", "attention_bias"},
      {"mlp_bias", "true", "mlp_bias"},
      {"hidden_act", R"("gelu")", "gelu"},
      {"quantization_config", R"({"quant_method": "awq"})", "already quantised (awq)"},
      {"num_attention_heads", "0", "num_attention_heads is 0"},
      {"num_key_value_heads", "3", "cannot share"},
      {"head_dim", "7", "pairs"},
      {"hidden_size", R"("32")", "hidden_size"},
      {"vocab_size", "18446744073709551615", "vocab_size"},
      {"intermediate_size", "96", "is 64x32, but config.json implies 96x32"},
      {"num_hidden_layers", "3", "lacks the tensor model.layers.2."},
      {"num_hidden_layers", "1", "has the tensor model.layers.1."}};
  for (const auto& [key, value, cause] : cases) {
    model.config[key] = value;
    expect_refusal(cause);
  }
}

TEST_F(Convert, RefusesWeightsThatWouldGoWrong) {
  model.add_tensor("model.layers.0.self_attn.q_proj.bias", {32});
  expect_refusal("q_proj.bias");
  model.tensors["model.norm.weight"].values[3] = NAN;
  expect_refusal("model.norm.weight has a weight that is not finite");
  model.tensors["model.layers.1.mlp.up_proj.weight"].values.back() = -INFINITY;
  expect_refusal("not finite", WeightType::bf16);
  model.tensors["model.embed_tokens.weight"].values[0] = 1e5;
  expect_refusal("too large for F16", WeightType::f16);
}

TEST_F(Convert, RefusesBadSafetensorsHeaders) {
  const auto tensor = [](const char* dtype, const char* shape, const char* offsets) {
    return fmt::format(R"({{"dtype": "{}", "shape": [{}], "data_offsets": [{}]}})", dtype, shape, offsets);
  };
  const auto file = [](const std::string& entry) { return safetensors_file(R"({"t": )" + entry + '}', "12345678"); };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "not a safetensors file"},
      {"<!DOCTYPE html><html>", "not a safetensors file"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git-lfs pointer"},
      {std::string(8, '\xff') + "{}", "claims a header of"},
      {safetensors_file("{   }", "").substr(0, 11), "truncated inside its header"},
      {safetensors_file("{\"t\": ", ""), "not valid JSON"},
      {file(std::string(100000, '[')), "nested more than 64 deep"},
      {file("3"), "not an object"},
      {file(tensor("I8", "8", "0, 8")), "as I8"},
      {file(tensor("F32", "3", "0, 8")), "does not match its shape"},
      {file(tensor("F32", "4", "0, 16")), "truncated"},
      {file(tensor("F32", "2", "8, 0")), "data_offsets[1]"},
      {file(tensor("F32", "2", "-8, 0")), "data_offsets[0]"},
      {file(tensor("F32", "4294967296, 4294967296", "0, 0")), "shape[0]"},
      {file(tensor("F32", "2", "0, 8") + R"(, "u": )" + tensor("F32", "2", "0, 8")), "overlap"}};
  for (const auto& [bytes, cause] : cases) expect_refusal_of_file("model.safetensors", bytes, cause);
}

TEST_F(Convert, RefusesBadShards) {
  model.shards = 2;
  const char* index = "model.safetensors.index.json";
  expect_refusal_of_file(index, R"({"weight_map": {"t": "../x.safetensors"}})", "outside its folder");
  expect_refusal_of_file(index, R"({"weight_map": {"t": "gone.safetensors"}})", "gone.safetensors: No such file");
  expect_refusal_of_file(index, "{}", "lacks weight_map");
  expect_refusal_of_file("model-00002-of-00002.safetensors", model.files()["model-00001-of-00002.safetensors"],
                         "repeats the tensor");
}

TEST_F(Convert, RefusesJsonWithTooManyValues) {
  std::string zeros = "[";
  for (int i = 0; i <= 4 << 20; ++i) zeros += "0,";
  expect_refusal_of_file("config.json", zeros, "has more than");
}

TEST_F(Convert, ThrowsOnlyItsOwnErrorForMutatedFiles) {
  std::mt19937 random(1);
  model.save(folder);
  int refused = 0;
  for (const auto& [name, bytes] : model.files()) {
    for (int round = 0; round < 60; ++round) {
      std::string mutated = bytes;
      mutated[random() % std::min<size_t>(bytes.size(), 2000)] = "0123456789-e\"[]{},:\\\xff"[random() % 21];
      write_file(folder / name, mutated);
      try {
        convert_saved();
      } catch (const Error&) {
        ++refused;
      }
    }
    write_file(folder / name, bytes);
  }
  EXPECT_GT(refused, 100);
}

TEST_F(Convert, AFailedWriteKeepsTheOldOutput) {
  model.save(folder);
  write_file(output, "old");
  {
    const FileSizeLimit limit(10000);
    EXPECT_THAT([&] { convert_saved(); }, FailsWith("cannot write"));
  }
  EXPECT_EQ(contents(output), "old");
  EXPECT_THAT(files_ending(dir.path(), ".tmp"), testing::IsEmpty());
}

TEST_F(Convert, WritesTheVocabulary) {
  const gguf::Metadata keys = metadata();
  EXPECT_EQ(keys.string("tokenizer.ggml.model"), "gpt2");
  EXPECT_THAT(*keys.strings("tokenizer.ggml.tokens"),
              ElementsAre("a", "b", "ab", "Ġ", "Ġab", "<s>", "</s>", "<|end|>", "<think>", "[PAD9]"));
  EXPECT_THAT(*keys.integers("tokenizer.ggml.token_type"), ElementsAre(1, 1, 1, 1, 1, 3, 3, 3, 4, 5));
  EXPECT_THAT(*keys.strings("tokenizer.ggml.merges"), ElementsAre("a b", "Ġ ab"));
  EXPECT_EQ(keys.integer("tokenizer.ggml.bos_token_id"), 5);
  EXPECT_EQ(keys.integer("tokenizer.ggml.eos_token_id"), 6);
  EXPECT_EQ(keys.flag("tokenizer.ggml.add_bos_token"), false);
}

TEST_F(Convert, TakesTheBeginningTokenFromThePostProcessor) {
  model.tokenizer["post_processor"] = R"({"type": "Sequence", "processors": [{"type": "ByteLevel"},
      {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]}]})";
  model.tokenizer_config.erase("bos_token");
  const gguf::Metadata keys = metadata();
  EXPECT_EQ(keys.integer("tokenizer.ggml.bos_token_id"), 5);
  EXPECT_EQ(keys.flag("tokenizer.ggml.add_bos_token"), true);
  EXPECT_EQ(keys.flag("tokenizer.ggml.add_eos_token"), false);
}

TEST_F(Convert, HoldsWhatReadTokenizerGives) {
  const gguf::Metadata converted = metadata();
  std::filesystem::remove(folder / "model.safetensors");
  auto expected = converted.entries();
  std::erase_if(expected, [](const auto& entry) {
    return !entry.first.starts_with("tokenizer.") && entry.first != "general.name";
  });
  EXPECT_TRUE(hub::read_tokenizer(folder / ".").entries() == expected);
}

TEST_F(Convert, RefusesTokenizersByName) {
  const std::vector<std::array<const char*, 3>> cases = {
      {"model", R"({"type": "Unigram"})", "Unigram"},
      {"model", R"({"vocab": {"a": 10}})", "vocab_size is 10"},
      {"model", R"({"vocab": {"a": 0, "b": 0}})", "two tokens"},
      {"model", R"({"vocab": {"a": 0}, "merges": ["a"]})", "merge"},
      {"pre_tokenizer", R"({"type": "Metaspace"})", "Metaspace"},
      {"pre_tokenizer", R"({"type": "BertPreTokenizer"})", "BertPreTokenizer"},
      {"normalizer", R"({"type": "StripAccents"})", "StripAccents"},
      {"post_processor", R"({"type": "BertProcessing"})", "BertProcessing"}};
  for (const auto& [key, value, cause] : cases) {
    model.tokenizer[key] = value;
    expect_refusal(cause);
  }
}

TEST_F(Convert, FindsTheChatTemplateAndIgnoresByteOrderMarks) {
  const char* key = "tokenizer.chat_template";
  EXPECT_EQ(metadata().string(key), "{{ messages }}");
  model.tokenizer_config["chat_template"] =
      R"([{"name": "rag", "template": "other"}, {"name": "default", "template": "listed"}])";
  EXPECT_EQ(metadata().string(key), "listed");

  const std::string mark = "\xef\xbb\xbf";
  for (const auto& [name, bytes] : model.files()) {
    if (name.ends_with(".json")) write_file(folder / name, mark + bytes);
  }
  write_file(folder / "chat_template.jinja", mark + "from the file");
  EXPECT_EQ(convert_saved().metadata().string(key), "from the file");
}

TEST_F(Convert, AModelThatStatesItsSamplingGetsNothingElse) {
  const auto settings = [&] {
    const gguf::Metadata keys = metadata();
    std::vector<double> values;
    for (const std::string name : {"temp", "top_k", "top_p", "min_p"})
      values.push_back(keys.real("general.sampling." + name).value_or(-1));
    return values;
  };
  model.config["do_sample"] = "false";
  EXPECT_THAT(settings(), testing::ElementsAre(0, 0, 1, 0)) << "config.json counts where it is alone";
  model.generation_config = {{"temperature", "0.5"}};
  EXPECT_THAT(settings(), testing::ElementsAre(0.5, 0, 1, 0));
  model.generation_config = {{"temperature", "0.5"}, {"top_k", "20"}, {"do_sample", "false"}};
  EXPECT_THAT(settings(), testing::ElementsAre(0, 20, 1, 0));
  model.generation_config = {{"do_sample", "true"}};
  EXPECT_THAT(settings(), testing::ElementsAre(1, 0, 1, 0));
  model.generation_config = {{"pad_token_id", "0"}};
  EXPECT_THAT(settings(), testing::Each(-1));
}

TEST_F(Convert, CopiesTheGenerationSettings) {
  EXPECT_EQ(metadata().real("general.sampling.temp"), std::nullopt);
  model.generation_config = {{"temperature", "0.5"},
                             {"top_k", "20"},
                             {"top_p", "0.75"},
                             {"min_p", "0.125"},
                             {"repetition_penalty", "1.25"},
                             {"eos_token_id", "[7, 6, 8]"}};
  const gguf::Metadata keys = metadata();
  EXPECT_EQ(keys.real("general.sampling.temp"), 0.5);
  EXPECT_EQ(keys.integer("general.sampling.top_k"), 20);
  EXPECT_EQ(keys.real("general.sampling.top_p"), 0.75);
  EXPECT_EQ(keys.real("general.sampling.min_p"), 0.125);
  EXPECT_EQ(keys.real("general.sampling.penalty_repeat"), 1.25);
  EXPECT_EQ(keys.integer("tokenizer.ggml.eos_token_id"), 6);
  EXPECT_EQ(keys.integer("tokenizer.ggml.eot_token_id"), 7);
  EXPECT_EQ(keys.integer("tokenizer.ggml.eom_token_id"), 8);
}

}  // namespace
}  // namespace hunch::test

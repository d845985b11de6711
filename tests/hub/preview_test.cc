// What cannot run is refused by its headers, before its weights are downloaded.

#include "gguf/writer.h"
#include "hub/convert/convert.h"
#include "hub/convert/planned_file.h"
#include "hub/fixture.h"
#include "hub/mock_hub.h"
#include "hunch/hunch.h"
#include "support/random_model.h"

namespace hunch::test {
namespace {

class Previews : public HubFixture {
 protected:
  using Edit = std::function<void(gguf::Metadata&, std::vector<gguf::TensorInfo>&)>;

  Previews() {
    options.endpoint = server.url();
    options.offline = false;
  }

  // Of 2 MB, which is several times what a preview fetches.
  std::string gguf_bytes(const Edit& edit = {}) {
    RandomModel{.hidden = 3200, .edit = edit}.write(dir / "made");
    return contents(dir / "made");
  }
  auto fetching(const std::string& name = "owner/repo") {
    return [this, name] { resolve_model(name, options, reporter); };
  }
  size_t weight_bytes_sent() {
    size_t bytes = 0;
    for (const MockHub::Request& request : server.take_requests()) {
      if (request.path.ends_with(".gguf") || request.path.ends_with(".safetensors")) bytes += request.bytes_sent;
    }
    return bytes;
  }
  void expect_refusal(const std::string& cause) {
    EXPECT_THAT(fetching(), FailsWith(cause));
    EXPECT_LT(weight_bytes_sent(), 300'000) << cause;
    EXPECT_THAT(list_models(options), testing::IsEmpty()) << cause;
    EXPECT_FALSE(exists(options.hub_cache / "models--owner--repo")) << cause;
  }
  void cache_snapshot(const Files& files) {
    const std::filesystem::path snapshot = options.hub_cache / "models--owner--repo/snapshots" / server.commit;
    create_directories(snapshot);
    for (const auto& [name, bytes] : files) write_file(snapshot / name, bytes);
  }

  MockHub server;
};

TEST_F(Previews, AGgufFileIsJudgedAsItWouldBeLoaded) {
  const auto setting = [](const char* key, const char* value) {
    return [=](gguf::Metadata& keys, auto&) { keys.set_string(key, value); };
  };
  const std::pair<Edit, std::string> cases[] = {
      {setting("general.architecture", "rwkv7"), "owner/repo was not downloaded: the architecture 'rwkv7'"},
      {setting("tokenizer.ggml.pre", "unheard-of"), "unheard-of"},
      {setting("tokenizer.ggml.model", "unheard-of"), "the tokenizer type"},
      {setting("llama.rope.scaling.type", "unheard-of"), "the RoPE scaling"},
      {[](auto&, auto& tensors) {
         tensors.push_back({"blk.0.extra.weight", gguf::TensorType::f32, {8}});
       },
       "blk.0.extra"},
      {[](auto&, auto& tensors) { tensors.pop_back(); }, "blk.1.ffn_down"}};
  for (const auto& [edit, cause] : cases) {
    server.files = {{"m-Q8_0.gguf", gguf_bytes(edit)}};
    expect_refusal(cause);
  }

  constexpr char kTernary = 34;
  std::string bytes = gguf_bytes();
  const std::string name = "token_embd.weight";
  bytes[bytes.find(name) + name.size() + 4 + 2 * 8] = kTernary;  // its type follows its two dimensions
  server.files = {{"m-Q8_0.gguf", bytes}};
  expect_refusal("TQ1_0, an unsupported tensor type");
}

TEST_F(Previews, ValuesAreFetchedOnlyToConfirmARefusal) {
  // Opening reads these divisors, which lie at the end of the file.
  server.files = {{"m-Q8_0.gguf", gguf_bytes([](auto&, auto& tensors) {
                     tensors.push_back({"rope_freqs.weight", gguf::TensorType::f32, {12}});
                   })}};
  const std::vector<float> stored = gguf::Reader(dir / "made").find("rope_freqs.weight")->read_floats();
  std::vector<std::vector<float>> seen;
  hub::model_file("owner/repo", options, reporter, [&](const hub::Preview& preview) {
    EXPECT_EQ(preview.download_bytes, file_size(dir / "made"));
    if (seen.emplace_back(preview.file.find("rope_freqs.weight")->read_floats()) != stored)
      fail(ErrorKind::bad_file, "wrong values");
  });
  EXPECT_THAT(seen, testing::ElementsAre(std::vector<float>(12, 1), stored));
}

TEST_F(Previews, AModelThatRunsIsDownloadedWhateverTheServerDoesWithRanges) {
  server.files = {{"m-Q8_0.gguf", gguf_bytes([](gguf::Metadata& keys, auto&) {
                     keys.set_strings("general.tags", gguf::Value::Strings(30'000, "a header of several fetches"));
                   })}};
  for (const int manner : {0, 1, 2}) {
    server.honours_ranges = manner != 1;
    server.tamper = [&](const MockHub::Request& request, MockHub::Reply& reply) {
      if (manner == 2 && !request.range.empty()) reply = {.status = 400};
    };
    EXPECT_EQ(Model(resolve_model("owner/repo", options)).vocabulary_size(), RandomModel::kVocabulary);
    server.take_requests();
    resolve_model("owner/repo", options);
    EXPECT_THAT(server.take_requests(), testing::IsEmpty());
    remove_all(options.hub_cache);
  }
  server.honours_ranges = false;
  server.tamper = nullptr;
  server.files = {{"m.gguf", gguf_bytes([](auto& keys, auto&) { keys.set_string("general.architecture", "rwkv7"); })}};
  EXPECT_THAT(fetching(), FailsWith("was not downloaded"));
}

TEST_F(Previews, EveryPartOfASplitFileCounts) {
  gguf_bytes();
  const gguf::Reader whole(dir / "made");
  for (const bool has_extra : {true, false}) {
    for (const int part : {0, 1}) {
      gguf::Metadata keys = part == 0 ? whole.metadata() : gguf::Metadata();
      keys.set_u32("split.no", part);
      keys.set_u32("split.count", 2);
      std::vector<gguf::TensorInfo> tensors;
      if (part == 1) tensors.assign(whole.tensors().begin(), whole.tensors().end());
      if (part == 1 && has_extra) tensors.push_back({"extra.weight", gguf::TensorType::f32, {8}});
      gguf::Writer writer(dir / "part", keys, tensors);
      for (const gguf::TensorInfo& tensor : tensors) writer.write_bytes(std::vector<std::byte>(tensor.bytes()));
      writer.commit();
      server.files[fmt::format("Q8_0/m-0000{}-of-00002.gguf", part + 1)] = contents(dir / "part");
    }
    if (has_extra) expect_refusal("extra.weight");
  }
  EXPECT_NO_THROW(Model(resolve_model("owner/repo:Q8_0", options)));
}

TEST_F(Previews, ACheckpointIsJudgedByItsConfigurationAndItsShardsHeaders) {
  const auto serve = [&](const std::function<void(TinyModel&)>& change) {
    TinyModel changed(/*ffn_width=*/2048);
    changed.shards = 2;
    change(changed);
    server.files = changed.files();
  };
  serve([](TinyModel& tiny) { tiny.config["model_type"] = R"("rwkv7")"; });
  expect_refusal("rwkv7");
  serve([](TinyModel& tiny) { tiny.config["quantization_config"] = R"({"quant_method": "awq"})"; });
  expect_refusal("awq");
  serve([](TinyModel& tiny) { tiny.tokenizer["pre_tokenizer"] = R"({"type": "Metaspace"})"; });
  expect_refusal("Metaspace");
  serve([](TinyModel& tiny) { tiny.add_tensor("model.layers.1.extra.weight", {8}); });
  expect_refusal("model.layers.1.extra.weight");
  serve([](TinyModel& tiny) { tiny.tensors["model.norm.weight"].holds_ids = true; });
  expect_refusal("as I64");

  serve([](TinyModel&) {});
  uint64_t promised = 0;
  const auto note_size = [&](const hub::Preview& preview) { promised = preview.converted_bytes; };
  const uint64_t converted = file_size(hub::model_file("owner/repo", options, reporter, note_size));
  EXPECT_NEAR(promised, converted, 200) << "but for a few keys";
}

TEST_F(Previews, APlannedFileReadsAsTheConvertedOne) {
  model.config["rope_scaling"] = R"({"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
                                     "original_max_position_embeddings": 16})";
  model.save(dir / "m");
  const gguf::Reader written(resolve((dir / "m").string()));
  const gguf::Reader planned("m", [&](auto&) { return hub::planned_file(hub::plan_safetensors(dir / "m", "m"), "m"); });
  ASSERT_NE(planned.find("rope_freqs.weight"), nullptr);
  ASSERT_EQ(planned.tensors().size(), written.tensors().size());
  for (const gguf::Tensor& tensor : planned.tensors())
    EXPECT_TRUE(tensor.read_bytes() == written.find(tensor.name)->read_bytes()) << tensor.name;
}

TEST_F(Previews, ARefusedUpdateLeavesTheCachedModelAsItWas) {
  server.files = model.files();
  const std::filesystem::path file = resolve("owner/repo");
  const uint64_t bytes = list_models(options).at(0).bytes();
  model.add_tensor("model.extra.weight", {8});
  server.files = model.files();
  server.commit = std::string(40, 'b');
  options.updates = true;
  EXPECT_THAT(fetching(), FailsWith("model.extra.weight"));
  options.updates = false;
  options.offline = true;
  EXPECT_EQ(resolve("owner/repo"), file);
  EXPECT_EQ(list_models(options).at(0).bytes(), bytes);
}

TEST_F(Previews, AnotherProgramsLanguageModelIsListedWithTheCause) {
  model.config["model_type"] = R"("rwkv7")";
  model.config["architectures"] = R"(["Rwkv7ForCausalLM"])";
  cache_snapshot(model.files());
  EXPECT_THAT(list_models(options),
              testing::ElementsAre(testing::Field(&StoredModel::trouble, testing::HasSubstr("rwkv7"))));
  model.config["architectures"] = R"(["BertModel"])";
  cache_snapshot(model.files());
  EXPECT_THAT(list_models(options), testing::IsEmpty());
}

TEST_F(Previews, TheQuickCheckOfAListedFileCoversItsTokenizer) {
  gguf_bytes();
  EXPECT_EQ(trouble_with(dir / "made"), "");
  gguf_bytes([](gguf::Metadata& keys, auto&) { keys.set_string("tokenizer.ggml.pre", "unheard-of"); });
  EXPECT_THAT(trouble_with(dir / "made"), testing::HasSubstr("unheard-of"));
}

}  // namespace
}  // namespace hunch::test

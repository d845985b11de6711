// Whole models and drafters under random trees, commits, drops, truncations and forks.

#include "conformance/models.h"

#include <set>

#include "graph/stage_chain.h"
#include "models/dflash.h"
#include "models/drafter_file.h"
#include "support/families.h"
#include "support/surgery.h"

namespace hunch::test {
namespace {

HUNCH_FOR_EACH_BACKEND(Models);

// CUDA and Metal attend only with heads of real models' sizes. For the families' narrow ones, they fall back on the
// CPU.
const RandomModel kLlama{.layers = 3, .width = 64, .heads = 1, .kv_heads = 1, .hidden = 64};

// Such a model runs on the CPU, with a notice.
bool lacks_kernels(const std::string& backend, const std::string& family) {
  const std::vector<std::string> lacking = {"deepseek2", "deepseek2_early", "deepseek4",  "granite_hybrid",
                                            "lfm2",      "lfm2moe",         "nemotron_h", "nemotron_h_dense",
                                            "qwen4exp"};
  return is_ggml(backend) && std::ranges::count(lacking, family) > 0;
}

// Granite without the Mamba2 layers that keep its hybrids on the CPU.
RandomModel granite_mixture() {
  RandomModel model = family("qwen3");
  model.edit = [](gguf::Metadata& metadata, std::vector<gguf::TensorInfo>& tensors) {
    surgery::Surgery s("granitemoe", metadata, tensors);
    s.real("embedding_scale", 6);
    s.real("residual_scale", 0.5f);
    s.real("logit_scale", 2);
    s.real("attention.scale", 0.125f);
    s.experts(TensorType::f32, TensorType::f32);
    s.ffn("_shexp");
  };
  return model;
}

// For architectures that share their code with another.
RandomModel renamed(RandomModel model, const std::string& architecture) {
  model.edit = [edit = model.edit, architecture](gguf::Metadata& keys, std::vector<gguf::TensorInfo>& tensors) {
    edit(keys, tensors);
    const std::string old(keys.string("general.architecture").value_or(""));
    const auto entries = keys.entries();
    for (const auto& [key, value] : entries) {
      if (key.starts_with(old + ".")) keys.set(architecture + key.substr(old.size()), value);
    }
    keys.set_string("general.architecture", architecture);
  };
  return model;
}

std::vector<Family> architectures() {
  std::vector<Family> all = families();
  all.push_back({"llama", kLlama});
  all.push_back({"granite_mixture", granite_mixture()});
  all.push_back({"granite", renamed(family("smollm3"), "granite")});
  all.push_back({"lfm2moe", renamed(family("lfm2"), "lfm2moe")});
  all.push_back({"nemotron_h_dense", renamed(family("nemotron_h"), "nemotron_h")});
  return all;
}

class Architectures : public testing::TestWithParam<Family> {};
INSTANTIATE_TEST_SUITE_P(, Architectures, testing::ValuesIn(architectures()), testing::PrintToStringParamName());

// Three layers have every kind, but for those that read earlier caches.
TEST_P(Architectures, EqualPlainDecodingUnderRandomOperations) {
  const std::string& name = GetParam().name;
  const OpenModel model(smooth(GetParam().model));
  const Graph graph = model->layers(0, name == "gemma4_small" ? kFamilyLayers : 3), head = model->head();
  PlainDecoder plain(graph);
  const int width = model->shape().carried;
  const Values hidden{.blocks = {{kHidden, {width, Random(1).normals(size_t{2} * width)}}}};
  for (const std::string& backend_name : backend_names()) {
    SCOPED_TRACE(backend_name);
    const auto backend = open_backend(backend_name);
    if (lacks_kernels(backend_name, name)) {
      EXPECT_THAT([&] { backend->compile(graph); }, FailsWith("has no kernels for"));
      continue;
    }
    drive(*backend->compile(graph), plain, 30, name == "llama" || name == "qwen35" ? 40 : 12,
          agreement_for(backend_name, graph));
    EXPECT_TRUE(AllAgree(agreement_for(backend_name, head), backend->compile(head)->extend({}, hidden).get(),
                         ReferenceBackend().compile(head)->extend({}, hidden).get()));
  }
}

TEST_P(Architectures, EqualPlainDecodingWithExpertsInRam) {
  const OpenModel model(smooth(GetParam().model));
  const Graph graph = model->layers(0, GetParam().name == "gemma4_small" ? kFamilyLayers : 3);
  if (std::ranges::none_of(graph.ops(), [](const Op& op) { return std::holds_alternative<op::Experts>(op.kind); }))
    return;
  PlainDecoder plain(graph);
  for (const std::string& name : backend_names()) {
    if (!is_ggml(name) || lacks_kernels(name, GetParam().name)) continue;
    SCOPED_TRACE(name);
    drive(*open_backend(name, {}, /*ram_expert_layers=*/2)->compile(graph), plain, 30, 12, agreement_for(name, graph));
  }
}

// The error for an unknown architecture lists the known ones. tests/cli/test_devices.py has the encoders.
TEST(Registry, HasNoArchitectureThatTheSuiteLacks) {
  std::set<std::string> covered = {"bert", "nomic-bert"};
  const TempDir folder;
  for (const auto& [name, model] : architectures()) {
    model.write(folder / name);
    covered.emplace(gguf::Reader(folder / name).metadata().string("general.architecture").value_or(""));
  }
  std::string message;
  try {
    const OpenModel unknown(renamed(family("qwen3"), "unknown"));
  } catch (const Error& error) {
    message = error.what();
  }
  constexpr std::string_view kLead = "hunch runs ";
  ASSERT_NE(message.find(kLead), std::string::npos) << message;
  std::istringstream list(message.substr(message.find(kLead) + kLead.size()));
  std::set<std::string> registered;
  for (std::string name; std::getline(list >> std::ws, name, ',');) registered.insert(name);
  EXPECT_EQ(registered, covered);
}

TEST_P(Models, TheToleranceNoticesAWrongAncestor) {
  const OpenModel model(smooth(kLlama));
  PlainDecoder plain(model.all_layers());
  const auto backend = open_backend(backend_name);
  const Rows rows = prefill(*backend->compile(model.all_layers()), 0, 0, Path{1, 2, 3, 4, 5, 6});
  const Agreement agree = agreement_for(backend_name, model.all_layers());
  EXPECT_TRUE(agree(rows.row(5), plain.row_after({1, 2, 3, 4, 5, 6})));
  EXPECT_FALSE(agree(rows.row(5), plain.row_after({1, 2, 9, 4, 5, 6})));
  EXPECT_FALSE(agree(rows.row(5), plain.row_after({1, 3, 2, 4, 5, 6})));
}

TEST_P(Models, LayersSplitBetweenItAndTheCpu) {
  const OpenModel model(smooth(kLlama));
  PlainDecoder plain(model.all_layers());
  const auto first = open_backend(backend_name), second = open_backend("cpu");
  std::vector<std::unique_ptr<Stage>> stages;
  stages.push_back(first->compile(model->layers(0, 2)));
  stages.push_back(second->compile(model->layers(2, 3)));
  StageChain stage(std::move(stages));
  EXPECT_EQ(stage.is_exact(), !is_ggml(backend_name));
  drive(stage, plain, 12, 12, agreement_for(backend_name, model.all_layers()));
}

// On a device, the cache grows several times here, and the late sequence's rows are then moved to the front.
TEST_P(Models, IdleSequencesSurviveWhileABusyOneTakesTheirPlace) {
  const OpenModel model(smooth({.layers = 1, .width = 64, .heads = 1, .kv_heads = 1, .hidden = 32}));
  PlainDecoder plain(model.all_layers());
  const Agreement agree = agreement_for(backend_name, model.all_layers());
  const auto backend = open_backend(backend_name);
  const auto stage = backend->compile(model.all_layers());
  std::vector<Path> texts;
  for (SequenceId id = 0; id < 12; ++id) prefill(*stage, id, 0, texts.emplace_back(random_tokens(random, 96)));
  const size_t held = stage->cache_use().bytes;
  stage->fork(3, 12, 64);
  EXPECT_TRUE(backend_name == "reference" || stage->cache_use().bytes == held);

  texts.emplace_back(texts[3].begin(), texts[3].begin() + 64);
  const auto continues = [&](SequenceId id) {
    const Token token = texts[id].emplace_back(random.below(RandomModel::kVocabulary));
    const Rows row = prefill(*stage, id, static_cast<int>(texts[id].size()), {&token, 1});
    return agree(row.data, plain.row_after(texts[id]));
  };
  for (int pass = 0; pass < 70; ++pass) ASSERT_TRUE(continues(12)) << pass;
  for (const SequenceId id : {0, 3, 11}) EXPECT_TRUE(continues(id)) << id;
  for (SequenceId id = 0; id < 11; ++id) stage->release(id);
  for (const SequenceId id : {11, 12}) EXPECT_TRUE(continues(id)) << "after the cache has shrunk: " << id;
  for (const SequenceId id : {11, 12}) stage->release(id);
  EXPECT_EQ(stage->cache_use().bytes, 0);
}

TEST_P(Models, ASavedSequenceGoesOnInAnotherStage) {
  for (const char* name : {"qwen3", "gemma3", "qwen35", "deepseek2", "nemotron_h", "qwen4exp", "deepseek4"}) {
    if (lacks_kernels(backend_name, name)) continue;
    const OpenModel model(smooth(family(name)));
    const Graph graph = model->layers(0, 3);
    const auto backend = open_backend(backend_name);
    const auto saved = backend->compile(graph), restored = backend->compile(graph);
    if (as_savable(*saved) == nullptr) GTEST_SKIP() << "it cannot save";
    const Path text = random_tokens(random, 151);
    prefill(*saved, 0, 0, std::span(text).first(147));
    extend(*saved, {0, chain(147, 3), 0}, {.tokens = {text.begin() + 147, text.end() - 1}});
    saved->commit(0, 149);
    prefill(*restored, 9, 0, Path(70, 1));
    for (const Stretch stretch : {Stretch{0, 64}, {64, 128}, {128, 150, true}}) {
      const std::string bytes = as_savable(*saved)->save(0, stretch);
      EXPECT_THAT([&] { as_savable(*restored)->restore(4, stretch, bytes.substr(1)); },
                  FailsWith(stretch.first > 0 ? "cannot follow" : "saved"));
      as_savable(*restored)->restore(5, stretch, bytes);
    }
    EXPECT_TRUE(agreement_for(backend_name, graph)(prefill(*restored, 5, 150, std::span(text).last(1)).data,
                                                   PlainDecoder(graph).row_after(text)))
        << name;
  }
}

// Runs a graph on two sequences, each a certain chain and then a block that wants output.
testing::AssertionResult DraftsAlike(const std::string& backend_name, Backend& backend, const Graph& graph,
                                     int tokens = RandomModel::kVocabulary) {
  constexpr int kBlock = RandomDrafter::kBlock;
  const auto stage = backend.compile(graph);
  ReferenceBackend reference;
  const auto expected = reference.compile(graph);
  Random random(2);
  for (const int block : {0, kBlock}) {
    const std::array lengths = {14, 3};
    std::array<std::vector<Node>, 2> nodes;
    std::vector<Segment> segments;
    int rows = 0;
    for (SequenceId id = 0; id < 2; ++id) {
      nodes[id] = chain(NodeId{100} * block, lengths[id] + block);
      for (int row = 0; row < lengths[id]; ++row) nodes[id][row].wants_output = false;
      segments.push_back({id, nodes[id], lengths[id]});
      rows += lengths[id] + block;
    }
    Values input{random_tokens(random, rows)};
    for (Token& token : input.tokens) token %= tokens;
    for (const Op& op : graph.ops()) {
      const auto* named = std::get_if<op::Input>(&op.kind);
      const int width = named != nullptr ? graph.shape(op.result).width : 0;
      if (named != nullptr) input.blocks[named->name] = {width, random.normals(size_t{1} * rows * width)};
    }
    Values wanted = expected->extend(segments, input).get();
    wanted.blocks.erase(kConfidence);  // a single number, which may be near zero; the logits have the same ops
    if (auto result = AllAgree(agreement_for(backend_name, graph), stage->extend(segments, input).get(), wanted);
        !result)
      return result;
  }
  return testing::AssertionSuccess();
}

TEST_P(Models, EveryNeuralDrafter) {
  const auto backend = open_backend(backend_name);
  const OpenModel target(smooth({.width = 64}));
  for (const std::string_view kind : {"dflash", "dspark", "dflash2"}) {
    RandomDrafter{.type = TensorType::f32, .is_dspark = kind == "dspark", .is_dflash2 = kind == "dflash2", .window = 10}
        .write(folder / "drafter");
    const gguf::Reader file(folder / "drafter");
    const DFlashFile contents(file);
    const DFlash drafter(contents, *target);
    for (const Graph& graph :
         {drafter.fusion(), drafter.layers(), drafter.markov().value_or(Graph()), drafter.selector().value_or(Graph())})
      EXPECT_TRUE(DraftsAlike(backend_name, *backend, graph)) << kind;
  }
  RandomEagle{.type = TensorType::f32, .inputs = {1, 2}}.write(folder / "eagle3");
  RandomAssistant{.type = TensorType::f32}.write(folder / "assistant");
  const gguf::Reader eagle3(folder / "eagle3"), assistant(folder / "assistant");
  const OpenModel gemma(smooth(family("gemma4_small")));
  for (const StepGraphs& graphs : {record_eagle3(eagle3, *target), record_assistant(assistant, *gemma)}) {
    for (const Graph& graph : {graphs.entry, graphs.layer, graphs.head, graphs.groups.value_or(Graph())})
      EXPECT_TRUE(DraftsAlike(backend_name, *backend, graph, RandomAssistant::kCentroids)) << graphs.groups_used;
  }
  RandomAssistant().write(folder / "quantised");
  const Graph groups = record_assistant(gguf::Reader(folder / "quantised"), *gemma).groups.value();
  const Values picks{{2, 0, 2}, {{kHidden, {32, random.normals(size_t{3} * 32)}}}};
  EXPECT_TRUE(AllAgree(agreement(backend_name, kByteError), backend->compile(groups)->extend({}, picks).get(),
                       ReferenceBackend().compile(groups)->extend({}, picks).get()));
  EXPECT_TRUE(DraftsAlike(backend_name, *backend, gemma->layers(0, kFamilyLayers, {kFamilyLayers - 1, kLentKeys})));
  const OpenModel hybrid(smooth(family("qwen35")));
  const MtpGraphs mtp = hybrid->mtp(*hybrid);
  for (const Graph& graph : {mtp.entry, mtp.layer, mtp.short_head, mtp.head, target->layers(0, 2, {0, 1})})
    EXPECT_TRUE(DraftsAlike(backend_name, *backend, graph));
}

TEST_P(Models, EveryFamilysPredictionHead) {
  const auto backend = open_backend(backend_name);
  for (const auto& [name, random_model] : families()) {
    const OpenModel model(smooth(random_model));
    if (!model->shape().has_mtp) continue;
    const MtpGraphs mtp = model->mtp(*model);
    if (lacks_kernels(backend_name, name)) {
      EXPECT_NE(ggml_backend_type().missing_op(mtp.layer), "") << name;
      continue;
    }
    for (const Graph& graph : {mtp.entry, mtp.layer, mtp.head})
      EXPECT_TRUE(DraftsAlike(backend_name, *backend, graph)) << name;
  }
}

}  // namespace
}  // namespace hunch::test

// A device's trial, on back ends with faults and costs of the tests' choosing.

#include "runtime/trial.h"

#include <climits>
#include <cmath>
#include <set>

#include "backends/fixture.h"
#include "backends/registry.h"
#include "base/error.h"
#include "graph/language_model.h"
#include "support/families.h"

namespace hunch::test {
namespace {

using testing::HasSubstr;

struct Quirks {
  std::function<void(Rows&)> change;
  double row_ms = 1;        // a pass of one row
  double batch_ms = 1;      // any other
  double compiling_ms = 0;  // a stage's first pass of each size
};

// The cpu back end with quirks, on a simulated clock.
class QuirkyBackend final : public Backend {
 public:
  QuirkyBackend(Quirks quirks, double& now) : quirks_(std::move(quirks)), now_(now) {}

  std::unique_ptr<Stage> compile(const Graph& graph) override {
    return std::make_unique<QuirkyStage>(*this, cpu_.compile(graph));
  }

 private:
  struct QuirkyStage final : Stage {
    QuirkyStage(QuirkyBackend& backend, std::unique_ptr<Stage> stage) : owner(backend), inner(std::move(stage)) {}

    Pending<Values> extend(std::span<const Segment> segments, Values input) override {
      Values output = inner->extend(segments, std::move(input)).get();
      const Quirks& quirks = owner.quirks_;
      const size_t rows = segments[0].nodes.size();
      owner.now_ +=
          (rows == 1 ? quirks.row_ms : quirks.batch_ms) + (sizes.insert(rows).second ? quirks.compiling_ms : 0);
      if (quirks.change) quirks.change(output.blocks.at(kHidden));
      return ready(std::move(output));
    }
    void commit(SequenceId sequence, NodeId node) override { inner->commit(sequence, node); }
    void drop(SequenceId sequence, NodeId node) override { inner->drop(sequence, node); }
    void truncate(SequenceId sequence, int length) override { inner->truncate(sequence, length); }
    void fork(SequenceId from, SequenceId to, int length) override { inner->fork(from, to, length); }
    void release(SequenceId sequence) override { inner->release(sequence); }
    CacheUse cache_use(Selection sequences) const override { return inner->cache_use(sequences); }

    QuirkyBackend& owner;
    std::unique_ptr<Stage> inner;
    std::set<size_t> sizes;
  };

  Quirks quirks_;
  double& now_;
  CpuBackend cpu_{cpu::kernels_for(best_isa()), 1};
};

TrialGraphs graphs_of(const OpenModel& model, uint64_t room = UINT64_MAX) {
  return trial_graphs(*model, 0, INT_MAX, room).value_or(TrialGraphs());
}

class Trial : public testing::Test {
 protected:
  Verdict judge(const Quirks& quirks) {
    return trial.judge([&] { return std::make_unique<QuirkyBackend>(quirks, now); });
  }

  const OpenModel model{family("qwen3moe")};
  double now = 0;
  QuirkyBackend slow_cpu{{.row_ms = 40, .batch_ms = 80}, now};
  const DeviceTrial trial{graphs_of(model), slow_cpu, [this] { return now; }};
  Random random{1};
};

TEST_F(Trial, PassesADeviceThatRoundsOtherwise) {
  const Verdict verdict = judge({[&](Rows& rows) {
    for (float& value : rows.data) value *= 1 + 0.02f * random.normal();
  }});
  EXPECT_TRUE(verdict.has_passed) << verdict.finding;
  EXPECT_THAT(verdict.finding, HasSubstr("1.00 ms against 40.00 for one row, and 1.00 against 80.00 for 16"));
}

TEST_F(Trial, FailsWrongResults) {
  const std::map<std::string, std::function<void(Rows&)>> faults = {
      {"zeros", [](Rows& rows) { std::ranges::fill(rows.data, 0.0f); }},
      {"garbage", [&](Rows& rows) { rows.data = random.normals(rows.data.size()); }},
      {"one NaN", [](Rows& rows) { rows.data.back() = NAN; }},
      {"an infinity", [](Rows& rows) { rows.data.front() = INFINITY; }},
      {"a missing row", [](Rows& rows) { rows.data.resize(rows.data.size() - rows.width); }},
      {"one row of a batch",
       [](Rows& rows) { std::fill_n(rows.data.begin(), rows.count() > 1 ? rows.width : 0, 0.0f); }},
      {"large batches",
       [](Rows& rows) { std::fill_n(rows.data.begin(), rows.count() > 32 ? rows.data.size() : 0, NAN); }},
      {"single rows", [](Rows& rows) { std::fill_n(rows.data.begin(), rows.count() > 1 ? 0 : rows.width, 0.0f); }}};
  for (const auto& [name, fault] : faults) {
    const Verdict verdict = judge({fault});
    EXPECT_FALSE(verdict.has_passed) << name;
    EXPECT_THAT(verdict.finding, HasSubstr("gave wrong results")) << name;
  }
}

TEST_F(Trial, WeighsOneRowAndABatchAlike) {
  EXPECT_TRUE(judge({.row_ms = 60, .batch_ms = 40}).has_passed);
  for (const Quirks& quirks : {Quirks{.row_ms = 44, .batch_ms = 88}, Quirks{.row_ms = 100, .batch_ms = 40}}) {
    const Verdict verdict = judge(quirks);
    EXPECT_FALSE(verdict.has_passed);
    EXPECT_THAT(verdict.finding, HasSubstr("was slower than the CPU"));
  }
}

TEST_F(Trial, JudgesOnlyResultsWithoutAClock) {
  const DeviceTrial untimed(graphs_of(model), slow_cpu, {});
  const auto passes = [&](const Quirks& quirks) {
    return untimed.judge([&] { return std::make_unique<QuirkyBackend>(quirks, now); }).has_passed;
  };
  EXPECT_TRUE(passes({.row_ms = 400, .batch_ms = 9000}));
  EXPECT_FALSE(passes({[](Rows& rows) { std::ranges::fill(rows.data, 0.0f); }}));
}

TEST_F(Trial, EndsEarlyOnAVerySlowDevice) {
  const double start = now;
  EXPECT_THAT(judge({.row_ms = 400, .batch_ms = 9000}).finding, HasSubstr("was slower than the CPU"));
  EXPECT_LT(now - start, 2000);
}

TEST_F(Trial, LeavesOutCompilingAndABusyMoment) {
  EXPECT_TRUE(judge({.compiling_ms = 20'000}).has_passed);
  int passes = 0;
  EXPECT_TRUE(judge({[&](Rows&) { now += ++passes % 2 == 0 ? 5000 : 0; }}).has_passed);
}

TEST_F(Trial, FailsADeviceThatThrows) {
  const Verdict unopened = trial.judge([]() -> std::unique_ptr<Backend> { fail(ErrorKind::io, "no driver"); });
  const Verdict lost = judge({[](Rows&) { throw std::runtime_error("device lost"); }});
  EXPECT_FALSE(unopened.has_passed || lost.has_passed);
  EXPECT_EQ(unopened.finding, "failed in its trial (no driver)");
  EXPECT_EQ(lost.finding, "failed in its trial (device lost)");
}

std::set<int> layers_in(const Graph& graph) {
  std::set<int> layers;
  for (const TensorUse& use : graph.tensors()) {
    if (use.tensor.name.starts_with("blk.")) layers.insert(std::stoi(use.tensor.name.substr(4)));
  }
  return layers;
}

TEST(TrialGraphs, HaveTheLastLayersThatFit) {
  const OpenModel model(family("qwen3")), sharing(family("gemma4_small")), single(RandomModel{.layers = 1});
  EXPECT_EQ(layers_in(graphs_of(model).timed), (std::set{1, 2, 3, 4, 5}));
  EXPECT_EQ(graphs_of(model).checked.size(), 5);
  const auto layer_bytes = static_cast<uint64_t>(model->layers(5, 6).bytes_a_row());
  EXPECT_EQ(layers_in(graphs_of(model, 3 * layer_bytes).timed), std::set{5});
  EXPECT_FALSE(trial_graphs(*model, 0, INT_MAX, layer_bytes / 2));
  EXPECT_EQ(layers_in(trial_graphs(*model, 2, 4, UINT64_MAX).value_or(TrialGraphs()).timed), (std::set{2, 3}));
  EXPECT_EQ(*layers_in(graphs_of(sharing).timed).rbegin(), std::max(sharing->shape().last_cut - 1, 1));
  EXPECT_EQ(layers_in(graphs_of(single).timed), std::set{0});
}

#ifdef HUNCH_HAS_GGML
// With quantised weights, whose products ggml rounds in its own way.
TEST(TrialOnGgml, EveryFamilyPassesWithOnlyTheExpertsInUse) {
  std::vector<Family> all = families();
  all.push_back({"one layer", {.layers = 1}});
  int tried = 0;
  for (const auto& [name, spec] : all) {
    const OpenModel model(spec);
    if (!ggml_backend_type().missing_op(model.all_layers()).empty()) continue;
    ++tried;
    const TrialGraphs graphs = graphs_of(model);
    for (const TensorUse& use : graphs.timed.tensors())
      EXPECT_TRUE(use.tensor.shape.size() < 3 || use.share == 1) << name << " " << use.tensor.name;
    CpuBackend backend(cpu::kernels_for(best_isa()), 1);
    double now = 0;
    const DeviceTrial trial(graphs, backend, [&] { return now += 100; });
    const Verdict verdict = trial.judge([] { return ggml_backend_type().open({.name = "ggml-cpu"}); });
    EXPECT_TRUE(verdict.has_passed) << name << " " << verdict.finding;
    RecordProperty(name, verdict.finding);
  }
  EXPECT_GE(tried, 16);
}
#endif

}  // namespace
}  // namespace hunch::test

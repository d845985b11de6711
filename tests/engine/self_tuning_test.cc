// The choices that replace flags, on scripted models and a simulated clock: no real time is measured.

#include <random>

#include "engine/restyle.h"
#include "engine/scripts.h"
#include "sampling/top_k.h"
#include "speculate/drafters/copy_drafter.h"
#include "speculate/drafters/model_drafter.h"
#include "speculate/drafters/ngram_drafter.h"
#include "support/files.h"

namespace hunch::test {
namespace {

// One pass of its own answers for six levels.
class ScriptedBlocks final : public DrafterWithWeights, public BlockProposer {
 public:
  ScriptedBlocks(Script script, double cost, double& clock) : script_(std::move(script)), cost_(cost), clock_(clock) {}

  std::string_view name() const override { return "block"; }
  double relative_cost() const override { return cost_; }
  int backlog(SequenceId /*sequence*/, std::span<const Token> /*context*/) const override { return 0; }
  int prefill(SequenceId /*sequence*/, std::span<const Token> /*context*/, int /*tokens*/) override { return 0; }
  int block_depth() const override { return 6; }
  void draft_blocks(std::span<const Query> /*roots*/) override { clock_ += 60 * cost_; }
  std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override {
    Tokens path(queries[0].context.begin(), queries[0].context.end());
    path.insert(path.end(), queries[0].path.begin(), queries[0].path.end());
    return {{{top_k(script_(path), 1)[0].token, 0, 0.8f}}};
  }

 private:
  Script script_;
  double cost_;
  double& clock_;
};

// A target of 60 ms a pass with 5 free rows, and a draft model that costs a share of that.
class Simulation {
 public:
  Simulation(Script target, Script draft, double draft_cost = 0.08, Pins pins = {}, bool drafts_blocks = false)
      : scheduler_(model(std::move(target), 1, target_rows_), byte_table(),
                   speculator(std::move(draft), draft_cost, pins, drafts_blocks), {.context = 1 << 20}) {}

  Timings run(Request request, int tokens) {
    request.max_tokens = tokens;
    request.seed = 1;
    const double start = clock_;
    const Reply reply = generate(scheduler_, request);
    milliseconds = clock_ - start;
    text = reply.text;
    return reply.timings;
  }

  // By whole time, over the same request without drafts.
  double speedup(const Tokens& prompt, int tokens) {
    run(greedy(prompt), tokens);
    return (std::max(60.0, 12.0 * static_cast<double>(prompt.size())) + 60.0 * (tokens - 1)) / milliseconds;
  }

  // The time until the last of these requests has its reply.
  double run_together(std::vector<Request> requests) {
    const double start = clock_;
    for (Request& request : requests) scheduler_.submit(std::move(request));
    while (scheduler_.step()) {
    }
    return clock_ - start;
  }

  Scheduler& scheduler() { return scheduler_; }

  // In milliseconds:
  std::function<double(int rows)> streaming = [](int /*rows*/) { return 60; };
  std::function<double(int rows)> reading = [](int /*rows*/) { return 0; };  // of experts, on top of that
  double tree_row = 12;
  double prompt_row = 12;  // of a long prompt
  double position = 0;     // in the target's cache of any running request
  double milliseconds = 0;
  std::string text;
  int draft_rows = 0;

 private:
  LanguageModel model(Script script, double cost, int& rows_run) {
    auto stage = std::make_unique<ScriptedStage>(std::move(script));
    stage->on_pass = [this, cost, &rows_run, &experts = stage->experts](int rows) {
      clock_ += cost * std::max(&rows_run == &target_rows_ ? streaming(rows) : 60.0,
                                (rows < 32 ? tree_row : prompt_row) * rows);
      rows_run += rows;
      if (&rows_run != &target_rows_) return;
      const double misses = reading(rows);
      clock_ += misses;
      experts.milliseconds += misses;
      for (const RequestStatus& request : scheduler_.status().requests) clock_ += position * request.cached_tokens;
    };
    return scripted_model(std::move(stage));
  }

  Speculator speculator(Script draft, double cost, Pins pins, bool drafts_blocks) {
    std::vector<std::unique_ptr<Drafter>> lookup;
    lookup.push_back(std::make_unique<CopyDrafter>(CopyDrafter::Source::context));
    lookup.push_back(std::make_unique<CopyDrafter>(CopyDrafter::Source::prediction));
    lookup.push_back(std::make_unique<NgramDrafter>(6, 1 << 16));
    std::unique_ptr<DrafterWithWeights> neural;
    if (drafts_blocks) {
      neural = std::make_unique<ScriptedBlocks>(std::move(draft), cost, clock_);
    } else if (draft) {
      neural = std::make_unique<ModelDrafter>(model(std::move(draft), cost, draft_rows),
                                              ModelDrafter::Config{kVocabulary, 8192, cost});
    }
    return Speculator(std::move(lookup), std::move(neural), pins, [this] { return clock_; });
  }

  double clock_ = 0;
  int target_rows_ = 0;
  Scheduler scheduler_;
};

TEST(SelfTuning, AUselessDrafterAndASlowOneAreSwitchedOff) {
  Simulation useless(writes_prose, draft_model(0));
  EXPECT_GT(useless.speedup(prompt_of(40), 600), 0.97);
  EXPECT_GT(useless.speedup(prompt_of(41), 600), 0.985);
  EXPECT_GT(Simulation(writes_prose, draft_model(1), 1.5).speedup(prompt_of(40), 600), 0.97);
}

// As with 4-bit weights, AVX2 and fast memory, where not even three rows are free.
TEST(SelfTuning, AColdEnginesFirstReplyIsNoSlowerWhereRowsAreDear) {
  // The drafter is torn between four tokens, as a real one is in a language that it hardly knows.
  const Script torn = [](const Tokens& path) {
    std::vector<float> logits(kVocabulary, -10);
    for (size_t i = 0; i < 4; ++i) logits['a' + (path.size() + i) % 26] = 0;
    return logits;
  };
  for (const int tokens : {8, 30}) {
    Simulation simulation(writes_prose, torn);
    simulation.tree_row = 26;
    simulation.prompt_row = 22;
    simulation.run(greedy(prompt_of(120)), tokens);
    EXPECT_GT((22.0 * 120 + 60.0 * (tokens - 1)) / simulation.milliseconds, 0.97) << tokens;
  }
}

TEST(SelfTuning, NoReplyIsSlowerWhereverItEnds) {
  for (const int prompt : {8, 40, 4000}) {
    for (int tokens = 1; tokens <= 24; tokens += prompt == 4000 ? 15 : 1) {
      // The engine is not told where the reply will end.
      const size_t end = prompt + tokens - 1;
      Simulation simulation(
          [end](const Tokens& path) { return path.size() == end ? favouring(kEnd) : writes_prose(path); },
          draft_model(0));
      simulation.run(greedy(prompt_of(prompt)), 10000);
      EXPECT_GT((12.0 * prompt + 60.0 * (tokens - 1)) / simulation.milliseconds, 0.97)
          << prompt << " in, " << tokens << " out";
    }
  }
}

// Measured on AVX2: the first rows are not quite free, and the time of a pass scatters.
TEST(SelfTuning, FindsTheCostOfAPlainPassWhereItHardlyRunsOne) {
  for (const double accuracy : {0.12, 0.7}) {
    double speedup = 0;
    double overestimate = 0;
    constexpr int kSeeds = 12;
    for (int seed = 0; seed < kSeeds; ++seed) {
      Simulation simulation(writes_prose, draft_model(accuracy));
      std::mt19937 random(seed);
      simulation.tree_row = simulation.prompt_row = 19;
      simulation.streaming = [&](int rows) {
        if (rows >= 32) return 0.0;
        return (51.0 + 9 * rows) * (0.85 + 0.3 * static_cast<double>(random()) / std::mt19937::max());
      };
      const Timings timings = simulation.run(greedy(prompt_of(40 + seed)), 128);
      constexpr double kPlain = 60.0 * 127;
      speedup += (19.0 * (40 + seed) + kPlain) / simulation.milliseconds / kSeeds;
      // The estimate divides simulated time by real time.
      overestimate += (timings.estimated_speedup * timings.predicted_ms / kPlain - 1) / kSeeds;
    }
    EXPECT_GT(speedup, 0.97) << accuracy;
    EXPECT_LT(std::abs(overestimate), 0.1) << accuracy;
  }
}

TEST(SelfTuning, KeepsUpWithTheBestPinnedSetting) {
  for (const double tree_row : {12, 17}) {
    for (const double accuracy : {0.4, 0.7, 0.95}) {
      for (const int replies : {1, 8}) {
        const auto milliseconds = [&](Pins pins) {
          Simulation simulation(writes_prose, draft_model(accuracy), 0.08, pins);
          simulation.tree_row = tree_row;
          double total = 0;
          for (int reply = 0; reply < replies; ++reply) {
            simulation.run(greedy(prompt_of(40 + reply)), replies == 1 ? 500 : 128);
            total += simulation.milliseconds;
          }
          return total;
        };
        double best = 1e9;
        for (const int passes : {1, 2, 3, 4, 7})
          best = std::min(best, milliseconds({.nodes = passes, .passes = passes}));
        EXPECT_GT(best / milliseconds({}), 0.95) << tree_row << ", " << accuracy << ", " << replies;
      }
    }
  }
}

// As on a GPU. A long prediction has that many right guesses to give.
TEST(SelfTuning, TreesGrowToHundredsOfNodesWhereRowsAreCheap) {
  const Tokens prompt = prompt_of(600);
  const auto rows_a_pass = [&](double row_milliseconds) {
    Simulation simulation(reciting(prompt.size(), prompt), nullptr);
    simulation.tree_row = simulation.prompt_row = row_milliseconds;
    for (int warm_up = 0; warm_up < 3; ++warm_up) simulation.run(greedy(prompt), 600);
    const Timings timings = simulation.run(greedy(prompt), 600);
    return timings.draft_n / timings.passes;
  };
  EXPECT_GT(rows_a_pass(0.25), 100);
  EXPECT_LT(rows_a_pass(12), 64);
}

// Four fifths of a step are experts, and a row uses one in sixteen: by chance, or much like its neighbours.
TEST(SelfTuning, AMixturePaysForTheExpertsThatItsGuessesTouch) {
  for (const double independence : {0.3, 1.0}) {
    for (const double accuracy : {0.0, 0.5, 0.95}) {
      const auto milliseconds = [&](Pins pins) {
        Simulation simulation(writes_prose, draft_model(accuracy), 0.08, pins);
        simulation.scheduler().speculator().expect_mixture({0.8, 1.0 / 16});
        simulation.streaming = [=](int rows) {
          return 12 + 48 * 16 * (1 - std::pow(15.0 / 16, 1 + independence * (rows - 1)));
        };
        simulation.run(greedy(prompt_of(40)), 500);
        return simulation.milliseconds;
      };
      const double own = milliseconds({});
      EXPECT_GT(milliseconds({.nodes = 0, .passes = 0}) / own, 0.97) << independence << ", " << accuracy;
      for (const int passes : {1, 2, 4})
        EXPECT_GT(milliseconds({.nodes = passes, .passes = passes}) / own, 0.93) << independence << ", " << accuracy;
    }
  }
}

TEST(SelfTuning, ARowPaysForTheExpertsThatItMayHaveToRead) {
  for (const double miss : {15.0, 150.0}) {
    for (const double accuracy : {0.0, 0.5, 0.95}) {
      const auto milliseconds = [&](Pins pins) {
        Simulation simulation(writes_prose, draft_model(accuracy), 0.08, pins);
        simulation.scheduler().speculator().expect_mixture({0.3, 1.0 / 16});
        // Each row misses up to four experts, by chance. The prompt's are left out.
        simulation.reading = [miss, draws = uint64_t{0}](int rows) mutable {
          double time = 0;
          for (int i = 0; i < 4 * rows && rows < 32; ++i) time += miss * static_cast<double>(mix_bits(++draws) % 2);
          return time;
        };
        simulation.run(greedy(prompt_of(40)), 1500);
        return simulation.milliseconds;
      };
      const double own = milliseconds({});
      EXPECT_GT(milliseconds({.nodes = 0, .passes = 0}) / own, 0.97) << miss << ", " << accuracy;
      for (const int passes : {1, 2, 4})
        EXPECT_GT(milliseconds({.nodes = passes, .passes = passes}) / own, 0.93) << miss << ", " << accuracy;
    }
  }
}

// On a machine with 15 free rows, which no pass of the requests' roots alone would reveal. The prompts share
// all but their last token, so that they are read at once.
double time_together(int count, int prompt, Pins pins, bool speculate = true) {
  Simulation simulation(writes_prose, draft_model(0.7), 0.08, pins);
  simulation.tree_row = simulation.prompt_row = 4;
  simulation.position = 0.005;
  std::vector<Request> requests;
  for (int i = 0; i < count; ++i) {
    Request& request = requests.emplace_back(greedy(prompt_of(prompt)));
    request.prompt.push_back(i);
    request.max_tokens = 256;
    request.speculate = speculate;
  }
  return simulation.run_together(std::move(requests));
}

TEST(SelfTuning, RequestsTogetherKeepUpWithTheBestPinnedSetting) {
  for (const int count : {2, 4, 8}) {
    for (const int prompt : {60, 1000}) {
      double best = 1e9;
      for (const int passes : {1, 2, 3, 4})
        best = std::min(best, time_together(count, prompt, {.nodes = passes, .passes = passes}));
      EXPECT_GT(best / time_together(count, prompt, {}), 0.9) << count << ", " << prompt;
    }
  }
}

TEST(SelfTuning, ACrowdGuessesOnlyWhereItsCachesCostMoreThanItsRows) {
  EXPECT_GT(time_together(20, 60, {}, false) / time_together(20, 60, {}), 0.97);
  EXPECT_GT(time_together(20, 3000, {}, false) / time_together(20, 3000, {}), 1.3);
}

TEST(SelfTuning, ADroppedDrafterIsRetriedAndTakenBack) {
  double accuracy = 0;
  Simulation simulation(writes_prose, [&](const Tokens& path) { return draft_model(accuracy)(path); });
  simulation.speedup(prompt_of(40), 600);
  accuracy = 1;
  EXPECT_GT(simulation.speedup(prompt_of(41), 600), 1.5);
}

TEST(SelfTuning, ABlockDrafterIsUsedWhileItPays) {
  for (const double cost : {0.1, 0.6}) {
    double accuracy = 0.9;
    const Script draft = [&](const Tokens& path) { return draft_model(accuracy)(path); };
    const double pinned =
        Simulation(writes_prose, draft, cost, {.nodes = 4, .passes = 1}, true).speedup(prompt_of(40), 600);
    Simulation simulation(writes_prose, draft, cost, {}, true);
    EXPECT_GT(simulation.speedup(prompt_of(40), 600), 0.95 * pinned) << cost;
    accuracy = 0;
    EXPECT_GT(simulation.speedup(prompt_of(41), 600), 0.97) << cost;

    Simulation useless(writes_prose, draft, cost, {}, true);
    EXPECT_GT(useless.speedup(prompt_of(40), 600), 0.97) << cost;
    EXPECT_GT(useless.speedup(prompt_of(41), 600), 0.985) << cost;
    accuracy = 1;
    EXPECT_GT(useless.speedup(prompt_of(42), 2000), 1.5) << cost;
  }
}

TEST(SelfTuning, ShortRunsAlsoTakeADroppedDrafterBack) {
  Simulation first(writes_prose, draft_model(0));
  first.speedup(prompt_of(40), 600);
  Records tuning = first.scheduler().speculator().export_tuning();
  double speedup = 0;
  for (int run = 0; run < 60; ++run) {
    Simulation next(writes_prose, draft_model(1));
    next.scheduler().speculator().import_tuning(tuning);
    speedup = next.speedup(prompt_of(40 + run % 2), 30);
    tuning = next.scheduler().speculator().export_tuning();
  }
  EXPECT_GT(speedup, 1.3);
}

TEST(SelfTuning, APredictionsOwnStyleBeatsItsRestyledCopies) {
  const std::string body = "def f():\n    a = 1\n    return a\n";
  Simulation simulation(reciting(8, bytes(body)), {}, 0, {.nodes = 1});
  Request request = greedy(prompt_of(8));
  request.prediction = "import os\nimport sys\n" + body;
  const int passes = simulation.run(request, static_cast<int>(body.size())).passes;
  EXPECT_LE(passes, body.size() / 2 + 2);
}

TEST(SelfTuning, CopyingResumesAtOnceAfterARunOfMisses) {
  const Tokens prompt = prompt_of(200);
  Tokens reply = prompt_of(300);
  const int missing = Simulation(reciting(200, reply), {}).run(greedy(prompt), 300).passes;
  reply.insert(reply.end(), prompt.begin(), prompt.begin() + 50);
  EXPECT_LE(Simulation(reciting(200, reply), {}).run(greedy(prompt), 350).passes - missing, 14);
}

TEST(SelfTuning, AReplyOfCopyAndProseUsesBothSources) {
  const Tokens prompt = prompt_of(100);
  const Timings timings = Simulation(reciting(100, prompt), draft_model(0.9)).run(greedy(prompt), 200);
  EXPECT_GT(accepted_from(timings, "suffix") + accepted_from(timings, "ngram"), 60);
  EXPECT_GT(accepted_from(timings, "model"), 45);
}

TEST(SelfTuning, APredictionSpeedsAnEditAndChangesNothing) {
  const std::string old_file = "int area(int w, int h) { return w * h; }  // of a box, in square cells";
  const Tokens new_file = bytes("int size(int w, int h) { return w * h; }  // of a box, in square cells");
  Simulation with(reciting(8, new_file), {});
  Simulation without(reciting(8, new_file), {});
  Request request = greedy(prompt_of(8));
  request.prediction = old_file;
  const Timings helped = with.run(request, 70);
  EXPECT_LT(2 * helped.passes, without.run(greedy(prompt_of(8)), 70).passes);
  EXPECT_GT(accepted_from(helped, "prediction"), 35);
  EXPECT_EQ(with.text, without.text);
}

TEST(SelfTuning, LineEndsAndIndentationOfTheSourceDoNotMatter) {
  const auto file = [](const std::string& indent, const std::string& line_end) {
    std::string text;
    Random random(1);
    for (int line = 0; line < 30; ++line) {
      for (int level = 0; level < line % 3; ++level) text += indent;
      text += std::to_string(random.below(1000)) + line_end;
    }
    return bytes(text);
  };
  const Tokens reply = file("    ", "\n");
  const auto passes = [&](const Tokens& prompt) {
    return Simulation(reciting(prompt.size(), reply), {}).run(greedy(prompt), static_cast<int>(reply.size())).passes;
  };
  EXPECT_LE(passes(file("\t", "\r\n")), passes(reply) + 3);
  EXPECT_LE(passes(file("  ", "\n")), passes(reply) + 3);
  EXPECT_THAT(restyle("one line\nand another"), testing::IsEmpty());
}

TEST(SelfTuning, SharedNoiseKeepsAcceptanceAtHighTemperature) {
  // Eight tokens are about equally likely, so without the noise a guess is right one time in eight.
  const Script flat = [](const Tokens& path) {
    std::vector<float> logits(kVocabulary);
    for (int i = 0; i < 8; ++i) logits[(prose(path) + i) % 250] = 20 - 0.05f * static_cast<float>(i);
    return logits;
  };
  const Timings timings =
      Simulation(flat, flat).run({.prompt = prompt_of(40), .sampling = {.temperature = 1, .top_p = 1}}, 600);
  EXPECT_GT(600.0 / timings.passes, 2.3);
}

TEST(SelfTuning, OneRequestsMissesDoNotHurtAnothersCopy) {
  const Tokens file = prompt_of(300);
  const Script target = [&](const Tokens& path) {
    return path[0] == file[0] ? reciting(300, file)(path) : writes_prose(path);
  };
  const auto acceptance = [&](bool with_neighbour) {
    Simulation simulation(target, {});
    if (with_neighbour)
      simulation.scheduler().submit({.prompt = {1, 2, 3}, .sampling = {.temperature = 0}, .max_tokens = 400});
    const Timings timings = simulation.run(greedy(file), 300);
    EXPECT_GT(timings.draft_n_accepted, 200);
    return static_cast<double>(timings.draft_n_accepted) / timings.draft_n;
  };
  EXPECT_GT(acceptance(true), 0.95 * acceptance(false));
}

TEST(SelfTuning, TheDraftModelReadsABoundedPartOfALongRepetitiveContext) {
  Simulation simulation(writes_prose, draft_model(0.8));
  simulation.run(greedy(Tokens(100000, 'a')), 50);
  EXPECT_LT(simulation.draft_rows, 1500);
}

TEST(SelfTuning, AWarmStartKnowsThatADrafterIsUseless) {
  Simulation first(writes_prose, draft_model(0));
  first.speedup(prompt_of(40), 600);
  Simulation warm(writes_prose, draft_model(0));
  Simulation cold(writes_prose, draft_model(0));
  warm.scheduler().speculator().import_tuning(first.scheduler().speculator().export_tuning());
  cold.scheduler().speculator().import_tuning({{"learned", {1, 2, 3}}});
  EXPECT_GT(warm.speedup(prompt_of(41), 40), cold.speedup(prompt_of(41), 40) + 0.01);
}

}  // namespace
}  // namespace hunch::test

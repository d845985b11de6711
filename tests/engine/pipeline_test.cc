// The loop with several passes in flight, on scripted models and a simulated ring: no real time is measured.

#include "bench/simulated_ring.h"
#include "bench/simulated_tcp.h"
#include "engine/scripts.h"
#include "speculate/drafters/copy_drafter.h"
#include "speculate/drafters/model_drafter.h"
#include "support/files.h"

namespace hunch::test {
namespace {

struct Layout {
  int machines = 2;
  double delay = 100;
  WindowPolicy windows;
  Pins pins;
  Script draft;                     // the draft model, if any
  ScriptedDrafter::Script guesses;  // instead of copying
  double loss = 0;                  // of the packets of rows of 8 KB
};

// A target of 60 ms a pass with 6 free rows, spread evenly.
class Staged {
 public:
  Staged(Script target, const Layout& layout)
      : scheduler(model(std::move(target), layout), byte_table(), speculator(layout),
                  {.context = 1 << 20, .windows = layout.windows}) {}

  // The milliseconds from the first token of any reply to the last.
  double run(const std::vector<Request>& requests, int tokens) {
    std::optional<double> start;
    SequenceId id = 0;
    for (Request request : requests) {
      request.max_tokens = tokens;
      request.on_token = [&](const TokenEvent&) { start = start.value_or(clock); };
      id = scheduler.submit(std::move(request));
    }
    while (scheduler.step()) {
    }
    reply = scheduler.take_reply(id).value();
    return clock - start.value();
  }

  double clock = 0;
  std::vector<int> rows;  // of each pass
  SimulatedRing* ring = nullptr;
  Reply reply;
  Scheduler scheduler;

 private:
  LanguageModel on_ring(std::unique_ptr<ScriptedStage> stage, RingShape shape) {
    LanguageModel model = scripted_model(std::move(stage));
    model.layers = std::make_unique<SimulatedRing>(std::move(model.layers), std::move(shape), clock);
    return model;
  }

  LanguageModel model(Script script, const Layout& layout) {
    auto stage = std::make_unique<ScriptedStage>(std::move(script));
    stage->on_pass = [this](int count) { rows.push_back(count); };
    RingShape shape{std::vector(layout.machines, 1.0 / layout.machines), PassTime{60, 10},
                    [delay = layout.delay] { return delay; }};
    std::vector<SimulatedTcp> links;
    for (uint64_t link = 0; link < layout.machines && layout.loss > 0; ++link)
      links.emplace_back(2 * layout.delay, layout.loss, link << 32);
    shape.tcp_wait = [links](int link, double now, int count) mutable {
      return links.empty() ? 0 : links[link].send(now, 8192.0 * count);
    };
    LanguageModel made = on_ring(std::move(stage), std::move(shape));
    ring = dynamic_cast<SimulatedRing*>(made.layers.get());
    return made;
  }

  Speculator speculator(const Layout& layout) {
    std::vector<std::unique_ptr<Drafter>> lookup;
    if (layout.guesses) {
      lookup.push_back(std::make_unique<ScriptedDrafter>(layout.guesses));
    } else {
      lookup.push_back(std::make_unique<CopyDrafter>(CopyDrafter::Source::context));
    }
    std::unique_ptr<DrafterWithWeights> neural;
    if (layout.draft) {
      neural = std::make_unique<ModelDrafter>(
          on_ring(std::make_unique<ScriptedStage>(layout.draft), {.pass = PassTime{5, 0.8}}),
          ModelDrafter::Config{kVocabulary, 8192, 0.08});
    }
    return Speculator(std::move(lookup), std::move(neural), layout.pins, [this] { return clock; });
  }
};

// Guesses `text`, whatever came before, after a prompt of one token.
ScriptedDrafter::Script guessing(std::string text) {
  return [text = std::move(text)](const Query& query) {
    return bytes(text.substr(std::min(query.size() - 1, text.size()), 1));
  };
}

Request plain(Request request) {
  request.speculate = false;
  return request;
}

TEST(Pipeline, AnAcceptedRunComputesNoPositionTwice) {
  Staged staged(reciting(1, bytes("uvwxyz!")),
                {.windows = {.width = 2, .depth = 8}, .pins = {.nodes = 9}, .guesses = guessing("uvwxyz")});
  staged.run({greedy({'>'})}, 7);
  EXPECT_EQ(staged.reply.text, "uvwxyz!");
  EXPECT_THAT(staged.rows, testing::ElementsAre(1, 2, 2, 2));
  EXPECT_EQ(staged.reply.timings.draft_n_accepted, 6);
  EXPECT_EQ(staged.ring->most_in_flight(), 4);
}

TEST(Pipeline, AMissCancelsTheWindowsAfterIt) {
  const std::string text(60, 'a');
  Staged staged(reciting(1, bytes("aab" + text)),
                {.delay = 1, .windows = {.width = 2, .depth = 20}, .pins = {.nodes = 2}, .guesses = guessing(text)});
  staged.run({greedy({'>'})}, 40);
  EXPECT_EQ(staged.reply.text, "aab" + text.substr(0, 37));
  EXPECT_EQ(staged.reply.timings.draft_n_accepted, 38);
  EXPECT_GT(staged.reply.timings.draft_n, 38);
}

TEST(Pipeline, TheGreatestDepthIsReachedAndKept) {
  const std::string text(300, 'a');
  Staged staged(reciting(1, bytes(text.substr(0, 100) + "b" + text)),
                {.delay = 5000, .windows = {.width = 1, .depth = 64}, .pins = {.nodes = 1}, .guesses = guessing(text)});
  staged.run({greedy({'>'})}, 250);
  EXPECT_EQ(staged.reply.text, text.substr(0, 100) + "b" + text.substr(0, 149));
  EXPECT_EQ(staged.ring->most_in_flight(), 64);
}

TEST(Pipeline, AWindowBelowTheThresholdGivesOneToken) {
  const auto passes = [](double threshold) {
    Staged staged(
        reciting(1, bytes("abcdefgh")),
        {.machines = 1, .windows = {.threshold = threshold}, .pins = {.nodes = 4}, .guesses = guessing("abc_efgh")});
    staged.run({greedy({'>'})}, 8);
    EXPECT_EQ(staged.reply.text, "abcdefgh");
    return staged.rows;
  };
  EXPECT_THAT(passes(0.5), testing::ElementsAre(1, 5, 4));
  EXPECT_THAT(passes(0.6), testing::ElementsAre(1, 5, 5, 5, 4)) << "2 of 4 match, then 1, then none";
}

TEST(Pipeline, ALaterWindowBelowTheThresholdGivesOnlyItsFirstGuess) {
  const auto accepted = [](double threshold) {
    Staged staged(reciting(1, bytes("abcdefgh")), {.windows = {.threshold = threshold, .width = 4, .depth = 2},
                                                   .pins = {.nodes = 4},
                                                   .guesses = guessing("ab__efgh")});
    staged.run({greedy({'>'})}, 4);
    EXPECT_EQ(staged.reply.text, "abcd");
    return staged.reply.timings.draft_n_accepted;
  };
  EXPECT_EQ(accepted(0), 2);
  EXPECT_EQ(accepted(1), 1);
}

TEST(Pipeline, TheSplitCutsEachWindowByItsCounter) {
  const std::string text(40, 'a');
  Staged staged(reciting(1, bytes(text)), {.windows = {.split_probability = 0.25, .width = 8, .depth = 1},
                                           .pins = {.nodes = 8},
                                           .guesses = guessing(text)});
  staged.run({greedy({'>'})}, 40);
  for (int pass = 1, tokens = 1; pass < 6; tokens += staged.rows[pass++])
    EXPECT_EQ(staged.rows[pass], 1 + split(8, 0.25, tokens));
}

// A copy of the prompt, with one token in 25 changed.
double time_of_edit(const Layout& layout, bool speculate = true) {
  const Tokens file = prompt_of(400);
  Tokens edited = file;
  for (size_t i = 24; i < edited.size(); i += 25) edited[i] = 200;
  return Staged(reciting(400, edited), layout).run({speculate ? greedy(file) : plain(greedy(file))}, 400);
}

double time_of_prose(Layout layout, double accuracy, int requests = 1, bool speculate = true) {
  layout.draft = draft_model(accuracy);
  std::vector<Request> all;
  all.reserve(requests);
  for (int i = 0; i < requests; ++i)
    all.push_back(speculate ? greedy(prompt_of(40 + i)) : plain(greedy(prompt_of(40 + i))));
  return Staged(writes_prose, layout).run(all, 600 / requests + 40);
}

TEST(Pipeline, HidesALongDelay) {
  const Layout serial{.windows = {.depth = 1}};
  EXPECT_GT(time_of_edit({}, false) / time_of_edit({}), 7);
  EXPECT_GT(time_of_edit(serial) / time_of_edit({}), 1.25);
  EXPECT_GT(time_of_prose(serial, 0.8) / time_of_prose({}, 0.8), 1.1) << "the draft model is pipelined too";
}

TEST(Pipeline, IsNoSlowerThanSerialOrPlainDecoding) {
  for (const int machines : {2, 4}) {
    for (const double delay : {0, 10, 100}) {
      for (const double accuracy : {0.0, 0.5, 0.9}) {
        for (const int requests : {1, 3, 12}) {
          SCOPED_TRACE(testing::Message() << machines << ", " << delay << ", " << accuracy << ", " << requests);
          const double pipelined = time_of_prose({machines, delay}, accuracy, requests);
          EXPECT_GT(time_of_prose({machines, delay, {.depth = 1}}, accuracy, requests) / pipelined, 0.97);
          EXPECT_GT(time_of_prose({machines, delay}, accuracy, requests, false) / pipelined, 0.97);
        }
      }
    }
  }
}

// As a real one does, it spreads its probability over several tokens, of which the first is right half the time.
std::vector<float> unsure_draft_model(const Tokens& path) {
  int rank = 0;
  while (rank < 7 && prose(path, 11 + rank) < (rank == 0 ? 125 : 190)) ++rank;
  std::vector<float> logits(kVocabulary);
  for (int each = 0; each < 7; ++each)
    logits[(prose(path) + 250 + each - rank) % 250] = each == 0 ? 12.0f : 10.9f - 0.3f * static_cast<float>(each);
  return logits;
}

// Here a second row overflows TCP's window and triples a trip, so hardly any draft pays. Finding that out takes some.
TEST(Pipeline, DraftsDoNotFloodALinkThatLosesPackets) {
  for (const std::optional<int> depth : {std::optional<int>(), std::optional(1)}) {
    const Layout lossy{.machines = 3, .windows = {.depth = depth}, .draft = unsure_draft_model, .loss = 0.005};
    const double without_drafts = Staged(writes_prose, lossy).run({plain(greedy(prompt_of(40)))}, 400);
    EXPECT_GT(without_drafts / Staged(writes_prose, lossy).run({greedy(prompt_of(40))}, 400), 0.9) << depth.value_or(0);
  }
}

TEST(Pipeline, RequestsKeepAllMachinesBusy) {
  EXPECT_GT(time_of_prose({4, 0, {.depth = 1}}, 0, 24, false) / time_of_prose({4, 0}, 0, 24, false), 3);
}

TEST(Pipeline, APromptOverlapsTheMachines) {
  const auto milliseconds = [](std::optional<int> depth) {
    Staged staged(writes_prose, {.machines = 4, .delay = 20, .windows = {.depth = depth}});
    staged.run({greedy(prompt_of(2000))}, 1);
    return staged.clock;
  };
  EXPECT_GT(milliseconds(1) / milliseconds({}), 3.3);
}

TEST(Pipeline, ANewPromptDoesNotWaitForOtherReplies) {
  for (const int others : {1, 7}) {
    Staged staged(reciting(0, Tokens(4000, 'a')),
                  {.windows = {.depth = others == 1 ? std::optional(16) : std::nullopt}});
    for (int i = 0; i < others; ++i) staged.scheduler.submit(greedy(Tokens(20 + i, 'a')));
    while (staged.clock < 5000) staged.scheduler.step();
    Request late = greedy(prompt_of(300));
    late.max_tokens = 1;
    const SequenceId id = staged.scheduler.submit(std::move(late));
    while (!staged.scheduler.take_reply(id)) staged.scheduler.step();
    EXPECT_LT(staged.clock, 5000 + 2 * 300 * 10) << "twice the prompt's work, beside " << others;
  }
}

TEST(Pipeline, ARestoredPrefixSpeculatesLikeAnyOther) {
  const Tokens file = prompt_of(200);
  Staged staged(reciting(200, file), {});
  const double cold = staged.run({greedy(file)}, 200);
  EXPECT_LT(staged.run({greedy(file)}, 200), 1.05 * cold);
  EXPECT_EQ(staged.reply.timings.cache_n, 199);
}

TEST(Pipeline, StagesThatAreLostAgainAndAgainFailTheRequest) {
  Staged staged(writes_prose, {});
  const SequenceId id = staged.scheduler.submit(greedy(prompt_of(40)));
  const auto lose_forever = [&] {
    for (int losses = 0; losses < 20; ++losses) {
      staged.ring->lose_a_machine();
      staged.scheduler.step();
    }
  };
  EXPECT_THROW(lose_forever(), Error);
  EXPECT_EQ(staged.scheduler.take_reply(id).value().finish_reason, FinishReason::cancelled);
  staged.run({greedy(prompt_of(40))}, 5);
  EXPECT_EQ(staged.reply.tokens.size(), 5);
}

}  // namespace
}  // namespace hunch::test

// Many requests on scripted models: slots, prefixes, memory, constraints and faults.

#include <limits>

#include "engine/mocks.h"
#include "speculate/drafters/copy_drafter.h"
#include "speculate/drafters/ngram_drafter.h"
#include "speculate/drafters/per_tenant.h"
#include "support/files.h"

namespace hunch::test {
namespace {

using Phase = RequestStatus::Phase;

// Letters that depend on the whole path, so that a wrong cache shows.
std::vector<float> babble(const Tokens& path) {
  uint64_t hash = 0;
  for (const Token token : path) hash = mix_bits(hash + token + 1);
  return favouring('a' + static_cast<Token>(hash % 26));
}

Scheduler scheduler_of(const Limits& limits, ScriptedStage::Script script = babble,
                       Speculator speculator = no_drafts()) {
  return {scripted_model(std::make_unique<ScriptedStage>(std::move(script))), byte_table(), std::move(speculator),
          limits};
}

Request ask(const std::string& prompt, int tokens, std::string tenant = {}) {
  return {.prompt = bytes(prompt), .sampling = {.temperature = 0}, .max_tokens = tokens, .tenant = std::move(tenant)};
}

int reused(Scheduler& scheduler, const std::string& prompt, std::string tenant = {}) {
  return generate(scheduler, ask(prompt, 1, std::move(tenant))).timings.cache_n;
}

std::vector<Phase> phases(const Scheduler& scheduler) {
  std::vector<Phase> all;
  for (const RequestStatus& request : scheduler.status().requests) all.push_back(request.phase);
  return all;
}

TEST(Fairness, AnotherTenantStartsInTheFirstPlaceThatAFloodFrees) {
  for (const int slots : {1, 4}) {
    Scheduler scheduler = scheduler_of({.context = 999, .slots = slots});
    for (int index = 0; index < 60; ++index) scheduler.submit(ask(std::to_string(index), 5 + index % 7, "flood"));
    for (int round = 0; round < 3; ++round) {
      scheduler.step();
      const SequenceId id = scheduler.submit(ask("hello", 3, "other"));
      const auto waits = [&] { return scheduler.status().requests.back().phase == Phase::waiting; };
      const auto is_full = [&] {
        return std::ranges::count(phases(scheduler), Phase::waiting) + slots == phases(scheduler).size();
      };
      while (is_full()) scheduler.step();
      scheduler.step();
      EXPECT_FALSE(waits()) << slots << " slots, round " << round;
      while (!scheduler.take_reply(id)) scheduler.step();
    }
  }
}

TEST(Fairness, TenantsShareTheSlotsAndThePromptsRowsEqually) {
  Scheduler scheduler = scheduler_of({.context = 9999, .prefill_rows = 60, .slots = 6});
  for (const char* tenant : {"a", "b"}) {
    for (int index = 0; index < 20; ++index)
      scheduler.submit(ask(std::string(tenant[0] == 'a' ? 300 : 3000, static_cast<char>('A' + index)), 400, tenant));
  }
  for (int step = 0; step < 21; ++step) scheduler.step();
  std::map<std::string, std::pair<int, int>> shares;
  for (const RequestStatus& request : scheduler.status().requests) {
    shares[request.tenant].first += request.phase != Phase::waiting ? 1 : 0;
    shares[request.tenant].second += request.cached_tokens;
  }
  EXPECT_EQ(shares["a"].first, 3);
  EXPECT_EQ(shares["b"].first, 3);
  EXPECT_EQ(shares["b"].second, 20 * 30);
}

TEST(Memory, AHeldEngineFreesItsCachesAndLaterGoesOnWithTheSameText) {
  Scheduler scheduler = scheduler_of({.context = 999, .prefix_bytes = 999});
  const std::string expected = generate(scheduler, ask("some text", 30)).text;
  const SequenceId id = scheduler.submit(ask("some text", 30));
  for (int step = 0; step < 10; ++step) scheduler.step();
  scheduler.share_memory(500, /*is_held=*/true);
  scheduler.step();
  EXPECT_EQ(scheduler.status().cache_bytes, 0);
  EXPECT_THAT(phases(scheduler), testing::ElementsAre(Phase::paused));
  scheduler.share_memory(500, /*is_held=*/false);
  while (scheduler.step()) {
  }
  EXPECT_EQ(scheduler.take_reply(id).value().text, expected);
}

TEST(Prefixes, AConversationSurvivesSideRequests) {
  Scheduler scheduler = scheduler_of({.context = 999, .prefix_bytes = 999});
  const std::string first(100, 'A');
  const std::string so_far = first + generate(scheduler, ask(first, 20)).text;
  EXPECT_EQ(reused(scheduler, "a title, please"), 0);
  const Timings second = generate(scheduler, ask(so_far + "??", 5)).timings;
  EXPECT_EQ(second.cache_n, 119);
  EXPECT_EQ(second.prompt_n, 3);
  EXPECT_EQ(scheduler.status().prefixes, 2) << "the second turn replaces the first";

  Request cold = ask(first, 1);
  cold.reuse_prefix = false;
  EXPECT_EQ(generate(scheduler, cold).timings.cache_n, 0);
}

TEST(Prefixes, TheOldestLosesItsEndFirst) {
  Scheduler scheduler = scheduler_of({.context = 999, .prefix_bytes = 250});
  for (const char letter : {'A', 'B', 'C'}) reused(scheduler, std::string(100, letter));
  EXPECT_EQ(scheduler.status().cache_bytes, 250);
  EXPECT_EQ(reused(scheduler, std::string(100, 'B')), 99);
  EXPECT_EQ(reused(scheduler, std::string(100, 'A')), 50);
}

TEST(Prefixes, RequestsThatArriveTogetherComputeTheirCommonStartOnce) {
  Scheduler scheduler = scheduler_of({.context = 999});
  for (const char* end : {"x", "y", "z"}) scheduler.submit(ask(std::string(550, 'A') + end, 9));
  while (scheduler.step()) {
  }
  for (const SequenceId id : {1, 2}) EXPECT_EQ(scheduler.take_reply(id).value().timings.cache_n, 550);
}

TEST(Prefixes, ACancelDuringPrefillKeepsWhatWasComputed) {
  Scheduler scheduler = scheduler_of({.context = 999, .prefill_rows = 100, .slots = 1});
  const SequenceId id = scheduler.submit(ask(std::string(900, 'A'), 9));
  for (int step = 0; step < 3; ++step) scheduler.step();
  scheduler.cancel(id);
  EXPECT_THAT(phases(scheduler), testing::IsEmpty());
  EXPECT_EQ(reused(scheduler, std::string(900, 'A')), 300);
}

TEST(Tenants, ShareNoPrefixAndNoLearnedText) {
  std::vector<std::unique_ptr<Drafter>> drafters;
  drafters.push_back(std::make_unique<PerTenant<NgramDrafter>>());
  Scheduler scheduler = scheduler_of({.context = 999, .prefix_bytes = 999}, babble,
                                     Speculator(std::move(drafters), nullptr, {.nodes = 8}));
  const auto run = [&](const char* tenant) {
    return generate(scheduler, ask("the same question", 60, tenant)).timings;
  };
  run("first");
  for (const char* stranger : {"second", ""}) {
    const Timings timings = run(stranger);
    EXPECT_EQ(timings.cache_n, 0);
    EXPECT_EQ(timings.draft_n_accepted, 0);
  }
  const Timings again = run("first");
  EXPECT_EQ(again.cache_n, 16);
  EXPECT_GT(again.draft_n_accepted, 45);
}

TEST(Tenants, IdleOnesGiveUpTheirTablesToThoseThatRun) {
  const size_t budget = 2 * NgramDrafter().table_bytes() + 999;
  std::vector<std::unique_ptr<Drafter>> drafters;
  drafters.push_back(std::make_unique<PerTenant<NgramDrafter>>());
  Scheduler scheduler = scheduler_of({.context = 99, .cache_bytes = budget}, babble, Speculator(std::move(drafters)));
  for (const char* tenant : {"a", "b", "c", "d"}) {
    reused(scheduler, "question", tenant);
    EXPECT_LE(scheduler.status().cache_bytes, budget);
  }
  for (const char* tenant : {"e", "f"}) scheduler.submit(ask("question", 50, tenant));
  scheduler.step();
  EXPECT_THAT(phases(scheduler), testing::ElementsAre(Phase::reply, Phase::reply));
}

TEST(Tenants, RunAsOneWouldHoweverLittleRoomThereIsForTheirTables) {
  const auto run = [](size_t budget, int tenants) {
    std::vector<std::unique_ptr<Drafter>> drafters;
    drafters.push_back(std::make_unique<PerTenant<NgramDrafter>>());
    Scheduler scheduler = scheduler_of({.context = 999, .cache_bytes = budget}, babble,
                                       Speculator(std::move(drafters), nullptr, {.nodes = 0}));
    for (int index = 0; index < 8; ++index)
      scheduler.submit(ask(std::to_string(index), 200, "key " + std::to_string(index % tenants)));
    while (scheduler.step()) EXPECT_LE(scheduler.status().cache_bytes, budget);
    return std::pair(scheduler.status().passes, scheduler.status().pauses);
  };
  const size_t table = NgramDrafter().table_bytes();
  for (const size_t budget : {size_t{900}, table + 400, 2 * table + 400, 3 * table + 1200}) {
    const auto [passes, pauses] = run(budget, 1);
    for (const int tenants : {2, 8}) {
      EXPECT_THAT(run(budget, tenants), testing::Pair(testing::Le(passes), testing::Le(pauses)))
          << budget << " bytes, " << tenants << " tenants";
    }
  }
}

TEST(Tenants, OneWithoutATableReadsNobodyElses) {
  std::vector<std::unique_ptr<Drafter>> drafters;
  drafters.push_back(std::make_unique<PerTenant<NgramDrafter>>());
  Scheduler scheduler = scheduler_of({.context = 999, .cache_bytes = 999}, babble,
                                     Speculator(std::move(drafters), nullptr, {.nodes = 8}));
  const auto accepted = [&](const char* tenant) {
    return generate(scheduler, ask("the same question", 60, tenant)).timings.draft_n_accepted;
  };
  accepted("");
  EXPECT_EQ(accepted("named"), 0);
  EXPECT_GT(accepted(""), 45);
}

TEST(Admission, ARequestWhoseIndexDoesNotFitIsPausedOnce) {
  std::vector<std::unique_ptr<Drafter>> drafters;
  drafters.push_back(std::make_unique<CopyDrafter>(CopyDrafter::Source::prediction));
  Scheduler scheduler = scheduler_of({.context = 99, .cache_bytes = 9999}, babble, Speculator(std::move(drafters)));
  scheduler.submit(ask("first", 50));
  Request laden = ask("second", 5);
  laden.prediction = std::string(999, 'p');
  EXPECT_EQ(generate(scheduler, laden).tokens.size(), 5);
  EXPECT_EQ(scheduler.status().pauses, 1);
}

TEST(Admission, ARequestThatWaitsForAPrefixKeepsItsPlace) {
  Scheduler scheduler = scheduler_of({.context = 999, .slots = 2});
  for (const std::string& prompt : {std::string(300, 'A') + "x", std::string(300, 'A') + "y", std::string("late")})
    scheduler.submit(ask(prompt, 50));
  for (int step = 0; step < 6; ++step) scheduler.step();
  EXPECT_THAT(phases(scheduler), testing::ElementsAre(Phase::reply, Phase::reply, Phase::waiting));
}

TEST(Admission, RequestsBeyondTheSlotsWaitInOrder) {
  Scheduler scheduler = scheduler_of({.context = 99, .slots = 2});
  for (const char* prompt : {"a", "b", "c", "d"}) scheduler.submit(ask(prompt, 50));
  scheduler.step();
  EXPECT_THAT(phases(scheduler), testing::ElementsAre(Phase::reply, Phase::reply, Phase::waiting, Phase::waiting));
  scheduler.cancel(0);
  scheduler.step();
  EXPECT_THAT(phases(scheduler), testing::ElementsAre(Phase::reply, Phase::reply, Phase::waiting));
}

TEST(Admission, ALongPromptHoldsUpNeitherAStreamNorAQuestion) {
  Scheduler scheduler = scheduler_of({.context = 9999});
  scheduler.submit(ask("stream", 500));
  scheduler.step();
  scheduler.submit(ask(std::string(5000, 'A'), 1));
  scheduler.submit(ask("question", 500));
  for (int step = 0; step < 4; ++step) scheduler.step();
  const std::vector<RequestStatus> requests = scheduler.status().requests;
  EXPECT_EQ(requests[0].reply_tokens, 5);
  EXPECT_EQ(requests[1].cached_tokens, 4 * kPrefillRows - 8);
  EXPECT_EQ(requests[2].reply_tokens, 3);
}

TEST(Admission, FullMemoryEvictsThenPausesAndChangesNoReply) {
  for (int seed = 0; seed < 8; ++seed) {
    Random random(seed);
    constexpr size_t kBudget = 800;
    Scheduler scheduler =
        scheduler_of({.context = 600, .prefill_rows = 16, .prefix_bytes = 999, .cache_bytes = kBudget});
    std::map<SequenceId, Request> requests;
    const auto step = [&] {
      const bool goes_on = scheduler.step();
      EXPECT_LE(scheduler.status().cache_bytes, kBudget);
      return goes_on;
    };
    for (int i = 0; i < 12; ++i) {
      const Request request =
          ask(std::string(random.between(1, 80), 'A') + std::to_string(i), random.between(200, 500));
      requests[scheduler.submit(request)] = request;
      for (int steps = random.below(20); steps > 0; --steps) step();
    }
    while (step()) {
    }
    EXPECT_GT(scheduler.status().pauses, 0);
    EXPECT_LT(scheduler.status().pauses, 40) << "no thrashing";
    for (const auto& [id, request] : requests) {
      Scheduler solo = scheduler_of({.context = 600});
      const Reply reply = scheduler.take_reply(id).value();
      EXPECT_EQ(reply.tokens, generate(solo, request).tokens);
      EXPECT_EQ(reply.timings.cache_n + reply.timings.prompt_n, request.prompt.size());
    }
  }
}

// The texts that fit a pattern, in which '?' is any letter. '!' allows nothing.
class Pattern final : public Constraint {
 public:
  explicit Pattern(std::string rest) : rest_(std::move(rest)) {}

  std::shared_ptr<const Constraint> after(Token token) const override {
    return allows(token) ? std::make_shared<Pattern>(rest_.empty() ? "" : rest_.substr(1)) : nullptr;
  }
  void mask(std::span<float> logits) const override {
    for (Token token = 0; token < logits.size(); ++token) {
      if (!allows(token)) logits[token] = -std::numeric_limits<float>::infinity();
    }
  }
  std::string forced() const override { return rest_.substr(0, rest_.find_first_of("?!")); }

 private:
  bool allows(Token token) const {
    if (rest_.empty()) return token == kEnd;
    return rest_[0] == '?' ? token >= 'a' && token <= 'z' : rest_[0] != '!' && token == rest_[0];
  }

  std::string rest_;
};

TEST(Constraints, ForcedTextIsDraftedAndForbiddenGuessesAreNot) {
  for (const float temperature : {0.0f, 1.0f}) {
    Request request = ask(">", 99);
    request.sampling.temperature = temperature;
    request.seed = 7;
    request.constraint = std::make_shared<Pattern>("{\"TOWN\": \"????\", \"COUNTRY\": \"??\"}");
    Scheduler plain = scheduler_of({.context = 99});
    Scheduler drafting = scheduler_of({.context = 99}, babble, pinned(16, [](const Query&) { return Tokens{'#'}; }));
    const Reply reply = generate(drafting, request);
    EXPECT_THAT(reply.text, testing::MatchesRegex(R"(\{"TOWN": "[a-z]{4}", "COUNTRY": "[a-z]{2}"\})"));
    EXPECT_EQ(reply.tokens, generate(plain, request).tokens);
    EXPECT_EQ(reply.timings.drafters[0].drafted, 0);
    EXPECT_EQ(reply.timings.drafters[1].name, "grammar");
    EXPECT_GE(reply.timings.drafters[1].accepted, 24);
  }
}

TEST(Constraints, ATrieThatIsOutOfTimeDraftsNothing) {
  std::vector<std::unique_ptr<Drafter>> drafters;
  drafters.push_back(std::make_unique<ScriptedDrafter>([](const Query&) { return Tokens{'a'}; }));
  const Calibration calibration(1);
  const ForcedRates rates;
  const Tokens context = {'>'};
  const auto nodes = [&](double milliseconds) {
    ProposalTrie trie({.context = context, .max_depth = 3, .constraint = std::make_shared<Pattern>("????")}, drafters,
                      1, calibration, rates);
    trie.limit_constraint_time(milliseconds);
    return trie.grow({.budget = 9}).tree.size();
  };
  EXPECT_EQ(nodes(1e9), 4);
  EXPECT_EQ(nodes(0), 1);
}

TEST(Constraints, ABannedEndTokenStillEndsACompleteReply) {
  for (const float temperature : {0.0f, 1.0f}) {
    Scheduler scheduler = scheduler_of({.context = 99});
    Request request = ask(">", 20);
    request.sampling = {.temperature = temperature, .logit_bias = {{kEnd, -std::numeric_limits<float>::infinity()}}};
    request.constraint = std::make_shared<Pattern>("ABC");
    const Reply reply = generate(scheduler, request);
    EXPECT_EQ(reply.text, "ABC");
    EXPECT_EQ(reply.finish_reason, FinishReason::stop);
  }
}

TEST(Constraints, AStopTokenComesOnlyWhereTheReplyIsComplete) {
  for (const float temperature : {0.0f, 1.0f}) {
    Scheduler scheduler = scheduler_of({.context = 99}, [](const Tokens&) { return favouring('x'); });
    Request request = ask(">", 20);
    request.sampling = {.temperature = temperature, .top_k = 1};
    request.stop_tokens = {'x', 'B'};
    request.constraint = std::make_shared<Pattern>("A??");
    const Reply reply = generate(scheduler, request);
    EXPECT_THAT(reply.text, testing::MatchesRegex("A[a-wyz]{2}"));
    EXPECT_EQ(reply.tokens.back(), 'x');
    request.constraint = std::make_shared<Pattern>("ABC");
    EXPECT_EQ(generate(scheduler, request).text, "A") << "unless the format leaves no other token";
  }
}

TEST(Constraints, ADeadEndFailsOnlyItsOwnRequest) {
  Scheduler scheduler = scheduler_of({.context = 99}, babble, pinned(4, [](const Query&) { return Tokens{'a'}; }));
  Request doomed = ask(">", 20);
  doomed.constraint = std::make_shared<Pattern>("ABC!");
  std::string complaint;
  doomed.on_error = [&](const Error& error) { complaint = error.what(); };
  const SequenceId id = scheduler.submit(doomed);
  EXPECT_EQ(generate(scheduler, ask("<", 20)).tokens.size(), 20);
  EXPECT_THAT(complaint, testing::HasSubstr("no token can continue"));
  EXPECT_EQ(scheduler.take_reply(id).value().text, "ABC");
}

TEST(Events, CarryEachTokenAndTreeInOrder) {
  const Tokens text = {'>', 'a', 256, 'b', 'c', kEnd};
  Scheduler scheduler = scheduler_of(
      {.context = 99}, [&](const Tokens& path) { return favouring(text[std::min<size_t>(path.size(), 5)]); },
      oracle(2, text));
  Request request = ask(">", 20);
  request.shown_markers = {256};
  request.log_probs = true;
  request.top_logprobs = 1;
  std::string seen;
  request.on_tree = [&](std::span<const DraftNode> tree) { seen += "[" + std::to_string(tree.size()) + "]"; };
  request.on_token = [&](const TokenEvent& event) {
    seen += std::string(event.text) + (event.drafter.empty() ? "|" : "*");
    EXPECT_EQ(event.top_logprobs[0], (TokenLogProb{event.token, event.log_prob}));
  };
  const Reply reply = generate(scheduler, request);
  EXPECT_THAT(seen, testing::StartsWith("a|[3]<marker>*b*c|"));
  EXPECT_EQ(reply.text, "a<marker>bc");
  EXPECT_EQ(reply.timings.depths.at(1).accepted, 1);
}

TEST(LoopBreaker, StopsACycleAndSparesATable) {
  const auto run = [](const Tokens& text, bool stop_loops) {
    Scheduler scheduler = scheduler_of({.context = 9999}, [&](const Tokens& path) {
      return favouring(path.size() <= text.size() ? text[path.size() - 1] : kEnd);
    });
    Request request = ask(">", 9000);
    request.stop_loops = stop_loops;
    return generate(scheduler, request);
  };
  Tokens cycle(1000);
  for (size_t i = 0; i < cycle.size(); ++i) cycle[i] = 'a' + static_cast<Token>(i % 20);
  EXPECT_EQ(run(cycle, true).finish_reason, FinishReason::loop);
  EXPECT_EQ(run(cycle, true).tokens.size(), 256);
  EXPECT_EQ(run(cycle, false).finish_reason, FinishReason::stop);

  std::string table;
  for (int row = 0; row < 200; ++row)
    table += "| " + std::to_string(row) + " | item | " + std::to_string(row * 7) + " | ok |\n";
  EXPECT_EQ(run(bytes(table), true).text, table);
}

}  // namespace
}  // namespace hunch::test

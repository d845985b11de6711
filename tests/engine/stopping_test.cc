// Stopping, counting and streaming, when the end falls inside an accepted draft.

#include <numeric>

#include "base/utf8.h"
#include "engine/mocks.h"
#include "support/files.h"

namespace hunch::test {
namespace {

// A model that continues the prompt ">" with a given text, and a drafter that knows it.
class Reciter {
 public:
  explicit Reciter(const Tokens& reply, int context = 256, float margin = 10)
      : text_(with_prompt(reply)),
        stage_(new ScriptedStage([this, margin](const Tokens& path) {
          std::vector<float> logits(kVocabulary, 24.25f - margin);
          logits[path.size() < text_.size() ? text_[path.size()] : kEnd] = 24.25f;
          return logits;
        })),
        scheduler(scripted_model(std::unique_ptr<ScriptedStage>(stage_)), byte_table(), oracle(30, text_),
                  {.context = context}) {}

  Request request() {
    return {.prompt = {'>'}, .sampling = {.temperature = 0}, .on_text = [this](std::string_view text) {
              pieces.emplace_back(text);
            }};
  }
  std::string streamed() const { return std::accumulate(pieces.begin(), pieces.end(), std::string()); }
  const std::map<SequenceId, Tokens>& cache() const { return stage_->committed; }

 private:
  static Tokens with_prompt(Tokens reply) {
    reply.insert(reply.begin(), '>');
    return reply;
  }

  Tokens text_;
  ScriptedStage* stage_;  // the scheduler owns it

 public:
  Scheduler scheduler;
  std::vector<std::string> pieces;
};

TEST(Stopping, DeliveredAndReportedTokensEqualTheLimit) {
  const std::string text(60, 'x');
  for (int limit = 0; limit <= 40; ++limit) {
    Reciter model(bytes(text));
    Request request = model.request();
    request.max_tokens = limit;
    const Reply reply = generate(model.scheduler, request);
    EXPECT_EQ(reply.tokens.size(), limit);
    EXPECT_EQ(reply.timings.predicted_n, limit);
    EXPECT_EQ(reply.timings.passes + reply.timings.draft_n_accepted, limit);
    EXPECT_EQ(model.streamed(), text.substr(0, limit));
    EXPECT_EQ(reply.finish_reason, FinishReason::length);
  }
}

TEST(Stopping, AStopTokenInsideADraftEndsTheReplyAndIsNoText) {
  Reciter model(bytes("ant bee; cat"));
  Request request = model.request();
  request.stop_tokens = {'z', ';'};
  const Reply reply = generate(model.scheduler, request);
  EXPECT_EQ(reply.tokens, bytes("ant bee;"));
  EXPECT_EQ(reply.text, "ant bee");
  EXPECT_EQ(model.streamed(), reply.text);
  EXPECT_EQ(reply.finish_reason, FinishReason::stop);
  request.stop_tokens = {kVocabulary};
  EXPECT_THAT([&] { model.scheduler.submit(request); }, FailsWith("token"));
}

TEST(Stopping, AStopStringInsideADraftCutsTextCountsAndCache) {
  const std::string text = "ant bee cat HALT dog";
  for (const std::string stop : {"HALT", "t HA"}) {
    Reciter model(bytes(text));
    Request request = model.request();
    request.stop = {"never", stop};
    const Reply reply = generate(model.scheduler, request);
    const size_t end = text.find(stop) + stop.size();
    EXPECT_EQ(reply.text, text.substr(0, text.find(stop)));
    EXPECT_EQ(model.streamed(), reply.text);
    EXPECT_EQ(reply.timings.predicted_n, end);
    EXPECT_EQ(reply.timings.passes, 2);
    EXPECT_EQ(reply.finish_reason, FinishReason::stop);
    EXPECT_EQ(reply.stop_string, stop);
    ASSERT_EQ(model.cache().size(), 1);
    EXPECT_EQ(model.cache().begin()->second, bytes(">" + text.substr(0, end - 1)));
  }
}

TEST(Stopping, NothingFollowsAnEndTokenInsideADraft) {
  Reciter model({'a', 'b', 'c', kEnd, 'd', 'e'});
  const Reply reply = generate(model.scheduler, model.request());
  EXPECT_EQ(reply.tokens, (Tokens{'a', 'b', 'c', kEnd}));
  EXPECT_EQ(model.streamed(), "abc");
  EXPECT_EQ(model.cache().begin()->second, bytes(">abc"));
  EXPECT_EQ(reply.finish_reason, FinishReason::stop);
}

TEST(Stopping, EveryPassGivesATokenWhenLogitsNearlyTie) {
  Reciter model(Tokens(50, 'a'), 256, 0.03f);
  Request request = model.request();
  request.sampling = {.temperature = 1, .top_k = 2};  // the draft is rejected half of the time
  request.seed = 1;
  request.max_tokens = 50;
  const SequenceId id = model.scheduler.submit(request);
  for (size_t length = 0; model.scheduler.step(); length = model.streamed().size())
    ASSERT_GT(model.streamed().size(), length);
  const Timings timings = model.scheduler.take_reply(id).value().timings;
  EXPECT_EQ(timings.predicted_n, 50);
  EXPECT_GT(timings.draft_n, timings.draft_n_accepted);
}

TEST(Stopping, TheContextBoundsPromptAndReply) {
  Reciter model(Tokens(50, 'a'), 10);
  EXPECT_EQ(generate(model.scheduler, model.request()).tokens.size(), 9);
  EXPECT_THAT([&] { model.scheduler.submit({.prompt = Tokens(10)}); }, FailsWith("the prompt has 10 tokens"));
  EXPECT_THAT([&] { model.scheduler.submit({}); }, FailsWith("empty"));
  EXPECT_THAT([&] { model.scheduler.submit({.prompt = {kVocabulary}}); }, FailsWith("outside the vocabulary"));
  EXPECT_THAT([&] { model.scheduler.submit({.prompt = {1}, .stop = {""}}); }, FailsWith("stop string"));
  EXPECT_FALSE(model.scheduler.step());
}

TEST(Streaming, GivesWholeCharactersAndRepairsBrokenOnes) {
  for (const bool speculate : {false, true}) {
    Reciter model(bytes("é水\xc3'HA😀\xe6"));
    Request request = model.request();
    request.speculate = speculate;
    request.stop = {"HALT"};
    EXPECT_EQ(generate(model.scheduler, request).text, "é水\ufffd'HA😀\ufffd");
    EXPECT_EQ(model.streamed(), "é水\ufffd'HA😀\ufffd");
    for (const std::string& piece : model.pieces) EXPECT_EQ(utf8::repair(piece), piece);
  }
}

TEST(Streaming, NamesTheDrafterOfEachToken) {
  Reciter model(bytes("abc"));
  Request request = model.request();
  std::string shown;
  request.on_token = [&](const TokenEvent& event) {
    if (!event.text.empty()) shown.append(event.text).append(":").append(event.drafter) += ' ';
  };
  const Timings timings = generate(model.scheduler, request).timings;
  EXPECT_EQ(shown, "a: b:scripted c:scripted ");
  EXPECT_EQ(timings.drafters.at(0).accepted, 2);
  EXPECT_EQ(timings.speculation_off, "");
}

TEST(Streaming, ACallbackMayCancel) {
  Reciter model(bytes("abcdef"));
  Request request = model.request();
  request.on_text = [&](std::string_view) { model.scheduler.cancel(0); };
  const Reply reply = generate(model.scheduler, request);
  EXPECT_EQ(reply.text, "a");
  EXPECT_EQ(reply.finish_reason, FinishReason::cancelled);
}

TEST(Streaming, TheEngineSurvivesACallbackThatThrows) {
  Reciter model(bytes("abcdef"));
  Request request = model.request();
  request.on_text = [](std::string_view) { throw Error(ErrorKind::io, "closed"); };
  EXPECT_THAT([&] { generate(model.scheduler, request); }, FailsWith("closed"));
  EXPECT_EQ(generate(model.scheduler, model.request()).text, "abcdef");
  EXPECT_EQ(model.cache().size(), 1) << "only the last sequence is kept";
}

}  // namespace
}  // namespace hunch::test

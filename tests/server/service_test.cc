// The engine's thread under many clients. `./dev races` runs these under ThreadSanitizer.

#include "server/service.h"

#include <atomic>
#include <future>
#include <thread>

#include "server/refusal.h"
#include "support/files.h"
#include "support/random_model.h"

namespace hunch::server {
namespace {

class Recorder final : public Listener {
 public:
  bool wants_cancel() const override { return leaves; }
  bool wants_trees() const override { return true; }
  void on_queued() override {}
  void on_tree(std::span<const DraftNode> /*tree*/) override {}
  void on_token(const TokenEvent& event) override {
    text += event.text;
    if (after_token) after_token();
  }
  void on_finish(const Reply& reply) override { outcome_.set_value(reply); }
  void on_error(const std::exception& error) override {
    outcome_.set_exception(std::make_exception_ptr(Refusal::from(error)));
  }

  Reply reply() { return outcome_.get_future().get(); }

  std::atomic<bool> leaves = false;
  std::function<void()> after_token;
  std::string text;

 private:
  std::promise<Reply> outcome_;
};

class ServiceTest : public testing::Test {
 protected:
  static Request request(int index, int tokens) {
    Request asked{
        .prompt = std::vector<Token>(20 + index * 7 % 150, 'a' + index % 5), .seed = index, .max_tokens = tokens};
    asked.sampling.logit_bias[test::RandomModel::kVocabulary - 1] = -1e6f;
    return asked;
  }

  static std::shared_ptr<Recorder> submit(Generator& service, Request asked, std::function<void()> after_token = {}) {
    auto recorder = std::make_shared<Recorder>();
    recorder->after_token = std::move(after_token);
    service.submit(std::move(asked), recorder);
    return recorder;
  }

  static auto refuses(const char* part) { return testing::ThrowsMessage<Refusal>(testing::HasSubstr(part)); }

  SharedResources shared_;
  test::TempDir folder_;
  Model model_{(test::RandomModel{.width = 64, .hidden = 96}.write(folder_ / "m"), folder_ / "m")};
  Engine engine_{model_, {.threads = 2, .context = 512, .slots = 3, .prefix_cache_bytes = 1 << 20}};
};

TEST_F(ServiceTest, ConcurrentClientsGetTheirSoloReplies) {
  constexpr int kClients = 8;
  constexpr int kEach = 4;
  std::vector<std::string> texts(size_t{kClients} * kEach);
  auto service = start_service(engine_, 3, shared_);
  std::vector<std::jthread> clients;
  clients.reserve(kClients);
  for (int client = 0; client < kClients; ++client) {
    clients.emplace_back([&, client] {
      for (int index = client * kEach; index < (client + 1) * kEach; ++index) {
        submit(*service, request(index + 100, 300))->leaves = true;
        const auto recorder = submit(*service, request(index, 24));
        EXPECT_THAT(shared_.metrics.text(), testing::HasSubstr("\nhunch:ngram_used "));
        texts[index] = recorder->reply().text;
        EXPECT_EQ(recorder->text, texts[index]);
      }
    });
  }
  clients.clear();
  service.reset();

  Engine solo(model_, {.threads = 1, .context = 512});
  for (int index = 0; index < texts.size(); ++index) EXPECT_EQ(texts[index], solo.generate(request(index, 24)).text);
}

TEST_F(ServiceTest, AListenerThatThrowsFailsAlone) {
  const auto service = start_service(engine_, 3, shared_);
  const auto good = submit(*service, request(1, 40));
  const auto bad = submit(*service, request(2, 40), [] { throw Refusal(400, "my own fault"); });
  EXPECT_THAT([&] { bad->reply(); }, refuses("my own fault"));
  EXPECT_EQ(good->reply().tokens.size(), 40);
}

TEST_F(ServiceTest, RefusesALongPromptAndAFullQueueAndFailsTheRestAtItsEnd) {
  auto service = start_service(engine_, 3, shared_);
  EXPECT_THAT([&] { submit(*service, {.prompt = std::vector<Token>(512, 'a')}); },
              refuses("exceeds the available context size of 512"));

  std::promise<void> release;
  const auto hold = [released = release.get_future().share()] { released.wait(); };
  std::shared_ptr<Recorder> last;
  for (int index = 0; index < 3 + kMaxQueued; ++index) last = submit(*service, request(index, 300), hold);
  EXPECT_THAT([&] { submit(*service, request(0, 1)); }, refuses("259 requests already"));
  Request other = request(0, 1);
  other.tenant = "another key";
  EXPECT_NO_THROW(submit(*service, other));
  release.set_value();
  service.reset();
  EXPECT_THAT([&] { last->reply(); }, refuses("shutting down"));
}

TEST_F(ServiceTest, ARequestForNoTokensWarmsTheCache) {
  const auto service = start_service(engine_, 3, shared_);
  const Reply warming = submit(*service, request(0, 0))->reply();
  EXPECT_EQ(warming.timings.predicted_n, 0);
  EXPECT_EQ(warming.finish_reason, FinishReason::length);
  EXPECT_EQ(submit(*service, request(0, 2))->reply().timings.cache_n, 19);
  EXPECT_THAT(shared_.metrics.text(), testing::AllOf(testing::HasSubstr("\nllamacpp:tokens_predicted_total 2\n"),
                                                     testing::HasSubstr("\nllamacpp:prompt_tokens_cached_total 19\n")));
}

}  // namespace
}  // namespace hunch::server

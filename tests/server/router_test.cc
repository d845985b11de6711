#include <fmt/core.h>

#include <mutex>

#include "raw_client.h"
#include "server/server.h"
#include "support/files.h"
#include "support/one_model.h"
#include "support/random_model.h"
#include "support/scripted_generator.h"

namespace hunch::server {
namespace {

using test::eventually;
using test::get;
using test::post;
using test::RawClient;
using test::RawResponse;
using testing::HasSubstr;
using testing::MatchesRegex;

constexpr std::string_view kPrompt = R"({"prompt": "private words"})";

Model tiny_model() {
  const test::TempDir folder;
  test::RandomModel().write(folder / "m.gguf");
  return Model(folder / "m.gguf");
}

class Router : public testing::Test {
 protected:
  void listen(ServerOptions options = {}) {
    options.port = 0;
    options.log = [this](std::string_view line) {
      const std::lock_guard lock(mutex_);
      lines_.emplace_back(line);
    };
    const std::string url = server.emplace(std::move(options)).url();
    port = std::stoi(url.substr(url.rfind(':') + 1));
  }
  void start(ServerOptions options = {}) {
    listen(std::move(options));
    server->serve(catalog);
  }
  void TearDown() override {
    server.reset();
    generator.stop();  // Its threads use `served`, which is destroyed first.
  }

  RawResponse ask(std::string_view request) const { return RawClient(port).ask(request); }
  std::vector<std::string> lines() {
    const std::lock_guard lock(mutex_);
    return lines_;
  }

  const Model model = tiny_model();
  test::ScriptedGenerator generator{Tokenizer(model), 1024, test::ScriptedGenerator::Playing::on_threads};
  const Served served{model, Tokenizer(model), ChatFormat(model), generator, {.name = "tiny"}};
  OneModel catalog{served};
  std::optional<Server> server;
  int port = 0;

 private:
  std::mutex mutex_;
  std::vector<std::string> lines_;
};

TEST_F(Router, IsUnavailableUntilItHasAModel) {
  listen();
  EXPECT_EQ(server->url(), fmt::format("http://127.0.0.1:{}", port));
  for (const std::string& request : {get("/health"), post("/completion", kPrompt)}) {
    const RawResponse response = ask(request);
    EXPECT_EQ(response.status, 503);
    EXPECT_TRUE(response.has("Retry-After: 1"));
  }
  EXPECT_EQ(ask(get("/")).status, 200);
  server->serve(catalog);
  EXPECT_EQ(ask(get("/health")).body, R"({"status":"ok"})");
}

// The budget grows in small steps, so that the first allocation to fail is a later one each time.
TEST_F(Router, AnswersOrGivesA503WhereverTheMemoryRunsOut) {
  const auto memory = std::make_shared<MemoryBudget>(0);
  start({.memory = memory});
  generator.set_script({.pieces = {{"a"}, {"b", "ngram"}, {"c"}}});
  const std::string schema = R"({"type": "object", "properties": {"a": {"type": "string", "pattern": "^a+$"}}})";
  const std::string chat = R"("messages": [{"role": "user", "content": "a"}], "max_tokens": 9)";
  const std::string requests[] = {
      post("/tokenize", R"({"content": "some words", "with_pieces": true})"),
      post("/completion", fmt::format(R"({{"prompt": "a", "n_probs": 9, "json_schema": {}}})", schema)),
      post("/v1/chat/completions", fmt::format(R"({{{}, "logprobs": true, "top_logprobs": 20}})", chat)),
      post("/v1/messages", fmt::format(R"({{{}, "tools": [{{"name": "f", "input_schema": {}}}]}})", chat, schema)),
      post("/v1/responses", R"({"input": "a"})")};
  for (const std::string& request : requests) {
    int refusals = 0;
    for (size_t limit = 1000;; limit += limit / 20, ++refusals) {
      memory->set_own(limit);
      const RawResponse response = ask(request);
      generator.stop_and_forget();
      ASSERT_TRUE(eventually([&] { return memory->held() == 0; })) << limit << " bytes for " << request;
      if (response.status == 200) break;
      ASSERT_EQ(response.status, 503) << response.body;
    }
    EXPECT_GT(refusals, 10) << request;
  }
}

TEST_F(Router, SendsEachPathToItsRoute) {
  start();
  const std::string chat = R"({"messages": [{"role": "user", "content": "a"}], "max_tokens": 1})";
  const std::tuple<std::string, int, std::string> cases[] = {
      {post("/v1/chat/completions", chat), 200, R"("chat.completion")"},
      {post("/chat/completions", chat), 200, R"("chat.completion")"},
      {post("//v1/chat/completions/", chat), 200, R"("chat.completion")"},
      {post("/v1/completions", kPrompt), 200, R"("text_completion")"},
      {post("/completion", kPrompt), 200, R"("stop_type")"},
      {post("/completions", kPrompt), 200, R"("stop_type")"},
      {post("/v1/responses", R"({"input": "a"})"), 200, R"("response")"},
      {post("/responses", R"({"input": "a"})"), 200, R"("response")"},
      {post("/v1/messages?beta=true", chat), 200, R"("stop_reason")"},
      {post("/v1/messages/count_tokens", chat), 200, R"({"input_tokens":)"},
      {post("/apply-template", chat), 200, R"("prompt")"},
      {post("/tokenize", R"({"content": "a"})"), 200, R"("tokens")"},
      {post("/detokenize", R"({"tokens": []})"), 200, R"("content")"},
      {get("/v1/models"), 200, R"("data")"},
      {get("/models"), 200, R"("data")"},
      {get("/v1/models/owner/name"), 200, R"({"id":"tiny")"},
      {get("/props"), 200, R"("total_slots")"},
      {get("/slots"), 200, R"("is_processing")"},
      {get("/metrics"), 200, "scripted 1"},
      {get("/v1/health"), 200, "ok"},
      {get("/"), 200, "<html"},
      {get("/nothing"), 404, "nothing at /nothing"},
      {get("/page/../../etc/passwd"), 404, "not_found_error"},
      {get("/infill"), 405, "only POST"},
      {post("/health", "{}"), 405, "only GET"},
      {post("/v1/embeddings", "{}"), 400, "needs one for embedding"},
      {post("/rerank", "{}"), 400, "needs one for reranking"},
      {post("/v1/audio/speech", "{}"), 501, "not_supported_error"},
      {post("/slots/0?action=save", "{}"), 501, "a slot"},
      {post("/props", "{}"), 501, "its settings"},
      {post("/tokenize", "{"), 400, "not valid JSON"},
      {post("/tokenize", "[]"), 400, "must be a JSON object"},
      {post("/tokenize", "{}", "Content-Encoding: gzip\r\n"), 415, "Content-Encoding"},
  };
  for (const auto& [request, status, words] : cases) {
    const RawResponse response = ask(request);
    EXPECT_EQ(response.status, status) << request;
    EXPECT_THAT(response.body, HasSubstr(words)) << request;
  }
  EXPECT_TRUE(ask(post("/metrics", "{}")).has("Allow: GET, HEAD"));
  RawClient client(port);
  client.send("HEAD /metrics HTTP/1.1\r\nConnection: close\r\n\r\n");
  EXPECT_TRUE(client.read_head().has("Content-Type: text/plain; version=0.0.4; charset=utf-8"));
  EXPECT_EQ(client.read_to_end(), "");
}

TEST_F(Router, CanLeaveOutThePage) {
  start({.serves_page = false});
  EXPECT_EQ(ask(get("/")).status, 404);
}

TEST_F(Router, AsksForAKeyBeforeTheBodyAndGivesEachKeyATenant) {
  start({.api_keys = {"one", "two"}});
  for (const char* path : {"/health", "/"}) EXPECT_EQ(ask(get(path)).status, 200) << path;
  for (const char* path : {"/v1/models", "/metrics", "/slots", "/props"}) EXPECT_EQ(ask(get(path)).status, 401) << path;
  const RawResponse early = ask("POST /completion HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n");
  EXPECT_EQ(early.status, 401);
  EXPECT_TRUE(early.has("WWW-Authenticate: Bearer"));

  const auto tenant = [&](const char* header) {
    EXPECT_EQ(ask(post("/completion", kPrompt, header)).status, 200);
    return generator.seen().value().request.tenant;
  };
  EXPECT_EQ(tenant("x-api-key: one\r\n"), tenant("Authorization: Bearer one\r\n"));
  EXPECT_NE(tenant("x-api-key: one\r\n"), tenant("x-api-key: two\r\n"));
}

TEST_F(Router, OnlyAListedOriginCanCallAndReadErrors) {
  start({.api_keys = {"one"}, .cors_origins = {"https://app.example.com"}});
  const std::string listed = "Origin: https://app.example.com\r\n";
  const std::string allowed = "Access-Control-Allow-Origin: https://app.example.com";
  const RawResponse foreign = ask(
      post("/completion", kPrompt, "Origin: https://example.com\r\nContent-Type: text/plain\r\nx-api-key: one\r\n"));
  EXPECT_EQ(foreign.status, 403);
  EXPECT_THAT(foreign.head, testing::Not(HasSubstr("Access-Control")));
  EXPECT_EQ(ask("GET /health HTTP/1.1\r\nHost: example.com\r\n\r\n").status, 403);
  EXPECT_FALSE(generator.seen());

  const std::pair<std::string, int> cases[] = {
      {"OPTIONS /completion HTTP/1.1\r\n" + listed + "\r\n", 204},
      {post("/completion", kPrompt, listed), 401},
      {post("/completion", R"({"prompt": "a", "stream": true})", listed + "x-api-key: one\r\n"), 200}};
  for (const auto& [request, status] : cases) {
    const RawResponse response = ask(request);
    EXPECT_EQ(response.status, status);
    EXPECT_TRUE(response.has(allowed)) << request;
  }
}

TEST_F(Router, DrainingFinishesWhatItHasAndTakesNoMore) {
  start();
  generator.set_script({.pieces = {{"finished"}}, .hold_at = 0});
  RawClient client(port);
  client.send(post("/completion", kPrompt));
  ASSERT_TRUE(eventually([&] { return generator.seen().has_value(); }));

  server->start_draining();
  for (const std::string& request : {get("/health"), post("/completion", kPrompt)}) {
    const RawResponse response = ask(request);
    EXPECT_EQ(response.status, 503);
    EXPECT_TRUE(response.has("Connection: close"));
  }
  EXPECT_FALSE(server->is_idle());
  generator.release();
  EXPECT_TRUE(eventually([&] { return server->is_idle(); }));
  server.reset();
  EXPECT_THAT(client.read_response().body, HasSubstr("finished"));
}

TEST_F(Router, LogsOneHarmlessLineForEachRequest) {
  start({.api_keys = {"secret"}});
  ask(post("/completion?key=secret", kPrompt, "x-api-key: secret\r\n"));
  ask(
      get("/\xC2\x9B"
          "2J",
          "x-api-key: secrets\r\n"));
  generator.set_script({.hold_at = 0});
  RawClient(port).send(post("/v1/completions", kPrompt, "x-api-key: secret\r\n"));
  ASSERT_TRUE(eventually([&] { return lines().size() >= 3; }));
  EXPECT_THAT(lines(),
              testing::ElementsAre(
                  MatchesRegex("127.0.0.1 POST /completion 200 [0-9]+ ms key=#1 model=tiny prompt=[0-9]+ cached=0 "
                               "reply=[0-9]+ drafted=0 accepted=0 wait_ms=[0-9]+ prompt_ms=[0-9]+ reply_ms=[0-9]+"),
                  MatchesRegex("127.0.0.1 GET /%C2%9B2J 401 [0-9]+ ms"),
                  MatchesRegex("127.0.0.1 POST /v1/completions - [0-9]+ ms, cut off key=#1.*")));
}

}  // namespace
}  // namespace hunch::server

#include "server/http/transport.h"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <mutex>
#include <thread>

#include "raw_client.h"
#include "server/refusal.h"
#include "support/files.h"
#include "support/random_model.h"

namespace hunch::server {
namespace {

using namespace std::chrono_literals;
using test::eventually;
using test::get;
using test::post;
using test::RawClient;
using test::RawResponse;
using testing::HasSubstr;

constexpr std::string_view kChunkedHead = "POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";

std::string head_of_upload(size_t bytes) {
  return fmt::format("POST /echo HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n", bytes);
}

// Hands values from the server's threads to the test's.
template <class T>
class Mailbox {
 public:
  void put(T value) {
    const std::lock_guard lock(mutex_);
    values_.push_back(std::move(value));
  }
  T take() {
    std::optional<T> value;
    eventually([&] {
      const std::lock_guard lock(mutex_);
      if (values_.empty()) return false;
      value = std::move(values_.front());
      values_.pop_front();
      return true;
    });
    return value.value();
  }

 private:
  std::mutex mutex_;
  std::deque<T> values_;
};

// Each test shortens only the time-out that it waits for, so that a slow machine cannot trip another.
class Http : public testing::Test, public Handler {
 protected:
  void start(const HttpLimits& limits = {}) {
    transport.emplace(std::vector<std::string>{"127.0.0.1"}, 0, limits, *this);
  }
  RawClient connect() { return RawClient(transport->port()); }
  void TearDown() override {
    is_blocked = false;
    transport.reset();
  }

  // Leaves the answer to the test.
  std::shared_ptr<Exchange> hold(RawClient& client, std::string_view body = {}) {
    client.send(post("/hold", body));
    return held.take();
  }
  std::shared_ptr<Exchange> stream(RawClient& client, const std::string& ping = "") {
    auto exchange = hold(client);
    exchange->start_stream(ping);
    EXPECT_TRUE(client.read_head().has("Content-Type: text/event-stream"));
    return exchange;
  }

  static void expect_refusal(RawClient& client, int status, const std::string& words) {
    const RawResponse response = client.read_response();
    EXPECT_EQ(response.status, status) << words;
    EXPECT_THAT(response.body, HasSubstr(fmt::format(R"("error":{{"code":{},)", status)));
    EXPECT_THAT(response.body, HasSubstr(words));
    EXPECT_EQ(response.has("Retry-After: 1"), status == 503);
    EXPECT_TRUE(response.has("Connection: close"));
    EXPECT_EQ(client.read_to_end(), "");
  }

  Routing admit(const HttpRequest& head) override {
    if (head.path == "/now") return {.response = HttpResponse{.body = "now"}};
    return {.route = [this](const std::shared_ptr<Exchange>& exchange) { route(exchange); },
            .headers = {{"Extra", "a\r\nInjected: b"}}};
  }
  void on_end(const Outcome& outcome) override { outcomes.put(outcome); }

  void route(const std::shared_ptr<Exchange>& exchange) {
    const HttpRequest& request = exchange->request();
    if (request.path == "/echo") exchange->respond({.body = request.body});
    if (request.path == "/throw") throw Refusal(400, "thrown");
    if (request.path == "/hold" || request.path == "/block") held.put(exchange);
    if (request.path == "/block") eventually([this] { return !is_blocked; });
    if (request.path == "/stream") {
      exchange->start_stream("");
      for (const char& c : request.body) exchange->send({&c, 1});
      exchange->end_stream();
    }
  }

  Mailbox<std::shared_ptr<Exchange>> held;
  Mailbox<Outcome> outcomes;
  std::atomic<bool> is_blocked = true;
  std::optional<Transport> transport;
};

TEST_F(Http, KeepsAConnectionAliveAndAnswersPipelinedRequestsInOrder) {
  start();
  RawClient client = connect();
  const std::string large(3 << 20, 'x');
  EXPECT_TRUE(client.ask(post("/echo", large)).body == large);
  client.send(post("/echo", "one") + "\r\n" + "HEAD /now HTTP/1.1\r\n\r\n" + get("/now", "Connection: close\r\n"));
  const RawResponse first = client.read_response();
  EXPECT_EQ(first.body, "one");
  EXPECT_TRUE(first.has("Extra: aInjected: b"));
  EXPECT_TRUE(client.read_head().has("Content-Length: 3"));
  EXPECT_EQ(client.read_response().body, "now");
  EXPECT_EQ(client.read_to_end(), "");
}

TEST_F(Http, ClosesAfterMorePipeliningThanItKeeps) {
  start({.head_bytes = 100});
  RawClient client = connect();
  const auto exchange = hold(client);
  client.send(std::string(32 << 20, 'x'));  // more than the sockets hold, so the server has read some
  exchange->respond({.body = "first"});
  EXPECT_EQ(client.read_response().body, "first");
  EXPECT_EQ(client.read_to_end(), "");
}

TEST_F(Http, SplitsTheHeadAndIgnoresTrailers) {
  start();
  RawClient client = connect();
  client.send(
      "PUT /block?a=b?c HTTP/1.1\r\nX-Twice: 1\r\nx-twice:  2 \r\nTransfer-Encoding: Chunked\r\n\r\n"
      "2;note=1\r\nab\r\n1\r\nc\r\n0\r\nX-Late: 1\r\n\r\n");
  const auto exchange = held.take();
  const HttpRequest& request = exchange->request();
  EXPECT_EQ(request.method + " " + request.query + " " + request.body, "PUT a=b?c abc");
  EXPECT_EQ(request.header("x-twice"), "1, 2");
  EXPECT_EQ(request.header("x-late"), "");
}

TEST_F(Http, ReadsRequestsThatArriveByteByByte) {
  start();
  RawClient client = connect();
  const std::pair<std::string, std::string> cases[] = {{post("/echo", "abc"), "abc"},
                                                       {std::string(kChunkedHead) + "1\r\na\r\n0\r\nA: b\r\n\r\n", "a"},
                                                       {std::string(kChunkedHead) + "0\r\n\r\n", ""}};
  for (const auto& [request, body] : cases) {
    for (const char c : request) {
      client.send({&c, 1});
      std::this_thread::sleep_for(1ms);
    }
    const RawResponse response = client.read_response();
    EXPECT_EQ(response.status, 200);
    EXPECT_EQ(response.body, body);
  }
}

TEST_F(Http, AsksForTheBodyOnlyIfItIsWanted) {
  start({.body_bytes = 3});
  RawClient client = connect();
  EXPECT_EQ(client.ask(head_of_upload(3)).status, 100);
  EXPECT_EQ(client.ask("abc").body, "abc");
  client.send(head_of_upload(4));
  expect_refusal(client, 413, "limit of 3 bytes");

  const RawResponse early = connect().ask("POST /now HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n");
  EXPECT_EQ(early.body, "now");
  EXPECT_TRUE(early.has("Connection: close"));
}

TEST_F(Http, RefusesBadRequestsInWordsThatTheClientCanRead) {
  start({.head_bytes = 1000, .headers = 10, .body_bytes = 100});
  const std::string chunked(kChunkedHead);
  std::string many;
  for (int i = 0; i < 10; ++i) many += fmt::format("H{}: v\r\n", i);
  const std::tuple<std::string, int, std::string> cases[] = {
      {"\x16\x03\x01\x02", 400, "not valid HTTP"},
      {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400, "not valid HTTP"},
      {get("/now", "No colon\r\n"), 400, "not valid HTTP"},
      {get("/now", "Content-Length: -1\r\n"), 400, "not valid HTTP"},
      {get("/now", "Content-Length: 99999999999999999999\r\n"), 400, "not valid HTTP"},
      {post("/echo", "a", "Content-Length: 2\r\n"), 400, "not valid HTTP"},
      {post("/echo", "a", "Transfer-Encoding: chunked\r\n"), 400, "not valid HTTP"},
      {get("/now", "Transfer-Encoding: gzip\r\n"), 400, "Transfer-Encoding"},
      {chunked + "zz\r\n", 400, "not valid HTTP"},
      {chunked + "1;" + std::string(2000, 'e'), 431, "limit of 1000 bytes"},
      {get("/" + std::string(1000, 'p')), 431, "limit of 1000 bytes"},
      {get("/" + std::string(600, 'p'), "Long: " + std::string(600, 'v') + "\r\n"), 431, "limit of 1000 bytes"},
      {get("/now", many), 431, "more than 10 headers"},
      {chunked + "65\r\n" + std::string(101, 'b'), 413, "limit of 100 bytes"},
      {post("/echo", std::string(16 << 20, 'b')), 413, "limit of 100 bytes"},  // sent whole before anything is read
  };
  for (const auto& [request, status, words] : cases) {
    SCOPED_TRACE(request.substr(0, 80));
    RawClient client = connect();
    EXPECT_TRUE(client.send(request));
    expect_refusal(client, status, words);
  }
}

TEST_F(Http, ARouteThatFailsStillAnswers) {
  start();
  RawClient client = connect();
  EXPECT_THAT(client.ask(get("/throw")).body, HasSubstr("thrown"));
  EXPECT_EQ(client.ask(get("/forgotten")).status, 500);
  stream(client)->send("a");
  EXPECT_EQ(client.read_chunk(), "a");
  EXPECT_EQ(client.read_chunk(), std::nullopt);
}

TEST_F(Http, AStreamHasItsHeadAtOnceAndPingsInSilence) {
  start({.ping_interval = 5ms});
  RawClient client = connect();
  const auto exchange = stream(client, ": ping\n\n");
  for (int i = 0; i < 3; ++i) EXPECT_EQ(client.read_chunk(), ": ping\n\n");
  exchange->send("");
  exchange->send("data: 1\n\n");
  exchange->end_stream();
  exchange->send("late");
  std::optional<std::string> chunk;
  while ((chunk = client.read_chunk()) == ": ping\n\n") continue;
  EXPECT_EQ(chunk, "data: 1\n\n");
  while ((chunk = client.read_chunk()) == ": ping\n\n") continue;
  EXPECT_EQ(chunk, "");
  EXPECT_EQ(client.ask(get("/now")).body, "now");
  EXPECT_FALSE(exchange->is_gone());
}

TEST_F(Http, AnOldClientGetsAStreamWithoutChunks) {
  start();
  RawClient client = connect();
  EXPECT_TRUE(client.ask("POST /stream HTTP/1.0\r\nContent-Length: 3\r\n\r\nabc").has("Connection: close"));
  EXPECT_EQ(client.read_to_end(), "abc");
}

TEST_F(Http, EventsBehindAWriteGoOutAsOne) {
  start({.unsent_bytes = 64 << 20});
  RawClient client = connect();
  const auto exchange = stream(client);
  exchange->send(std::string(32 << 20, 'x'));  // more than the sockets hold
  ASSERT_TRUE(eventually([&] { return client.has_input(); }));
  for (const char* event : {"a", "b", "c"}) {
    exchange->send(event);
    std::this_thread::sleep_for(2ms);
  }
  EXPECT_EQ(client.read_chunk()->size(), 32 << 20);
  EXPECT_EQ(client.read_chunk(), "abc");
}

TEST_F(Http, NoticesAClientThatLeavesInSilence) {
  start();
  for (const bool streams : {false, true}) {
    RawClient client = connect();
    const auto exchange = streams ? stream(client) : hold(client);
    EXPECT_FALSE(exchange->is_gone());
    EXPECT_FALSE(transport->is_idle());
    client.close();
    const Outcome outcome = outcomes.take();
    EXPECT_TRUE(exchange->is_gone());
    EXPECT_FALSE(outcome.is_whole);
    EXPECT_EQ(outcome.status, streams ? 200 : 0);
    EXPECT_TRUE(eventually([&] { return transport->is_idle(); }));
  }
}

TEST_F(Http, DropsAStreamThatIsNotRead) {
  for (const HttpLimits& limits :
       {HttpLimits{.unsent_bytes = 1 << 20}, HttpLimits{.unsent_bytes = size_t{1} << 40, .write_timeout = 20ms}}) {
    start(limits);
    RawClient client = connect();
    const auto exchange = stream(client);
    for (int i = 0; i < 32; ++i) {
      exchange->send(std::string(1 << 20, 'x'));
      std::this_thread::sleep_for(1ms);
    }
    EXPECT_TRUE(eventually([&] {
      exchange->send("x");
      return exchange->is_gone();
    }));
    EXPECT_FALSE(outcomes.take().is_whole);
  }
}

TEST_F(Http, ClosesAnIdleConnection) {
  start({.idle_timeout = 10ms});
  EXPECT_EQ(connect().read_to_end(), "");
}

TEST_F(Http, ATrickleRunsOutOfTimeButAnAnswerDoesNot) {
  start({.read_timeout = 20ms});
  RawClient waiting = connect();
  const auto exchange = hold(waiting);
  for (const char* opening : {"GET /now HTTP/1.1\r\nSlow: ", "POST /echo HTTP/1.1\r\nContent-Length: 99999\r\n\r\n"}) {
    RawClient client = connect();
    client.send(opening);
    EXPECT_TRUE(eventually([&] {
      std::this_thread::sleep_for(4ms);
      return client.send("x") && client.has_input();
    }));
    expect_refusal(client, 408, "too slowly");
  }
  exchange->respond({.body = "late"});
  EXPECT_EQ(waiting.read_response().body, "late");
}

TEST_F(Http, StopsLingeringForAClientThatNeverCloses) {
  start({.linger_timeout = 10ms});
  RawClient client = connect();
  client.send("not http\r\n");
  EXPECT_TRUE(eventually([&] { return !client.send("more"); }));
}

TEST_F(Http, TheLargestUploadGivesWayWhenBodiesFillTheirHalfOfTheMemory) {
  const auto memory = std::make_shared<MemoryBudget>(2000);
  start({.memory = memory});
  RawClient slow = connect();
  slow.send(head_of_upload(900) + std::string(650, 's'));
  EXPECT_EQ(slow.read_head().status, 100);
  EXPECT_TRUE(eventually([&] { return memory->held() == 900; }));
  EXPECT_EQ(connect().ask(post("/echo", std::string(100, 'q'))).status, 200);
  EXPECT_FALSE(slow.has_input());
  EXPECT_EQ(connect().ask(post("/echo", std::string(1001, 'f'))).status, 503);
  EXPECT_EQ(connect().ask(post("/echo", std::string(300, 'q'))).status, 200);
  expect_refusal(slow, 503, "out of memory");
  EXPECT_TRUE(eventually([&] { return memory->held() == 0; }));
}

TEST_F(Http, ABodyThatHasBeenReadLeavesRoomForOthers) {
  start({.memory = std::make_shared<MemoryBudget>(2000)});
  RawClient busy = connect();
  const auto exchange = hold(busy, std::string(900, 'b'));
  EXPECT_TRUE(eventually([&] { return connect().ask(post("/echo", std::string(900, 'f'))).status == 200; }));
}

TEST_F(Http, LongHeadsCountAgainstTheMemoryButUsualOnesAlwaysPass) {
  start({.memory = std::make_shared<MemoryBudget>(1000)});
  RawClient client = connect();
  client.send("GET /now HTTP/1.1\r\nLong: " + std::string(30'000, 'v'));
  expect_refusal(client, 503, "out of memory");
  EXPECT_EQ(connect().ask(get("/now", "Usual: " + std::string(2000, 'v') + "\r\n")).body, "now");
}

TEST_F(Http, UnreadEventsCountAgainstTheMemoryAndAnErrorStillFits) {
  const auto memory = std::make_shared<MemoryBudget>(8 << 20);
  start({.memory = memory});
  RawClient client = connect();
  const auto exchange = stream(client);
  const std::string event(100'000, 'x');
  size_t sent = 0;
  EXPECT_THROW(for (; sent < 64 << 20; sent += event.size()) exchange->send(event), std::bad_alloc);
  exchange->end_stream_with("error");
  std::string streamed;
  for (std::string chunk; !(chunk = client.read_chunk().value_or("")).empty();) streamed += chunk;
  EXPECT_TRUE(streamed == std::string(sent, 'x') + "error");
}

TEST_F(Http, SmallRequestsPassLargeOnes) {
  start({.workers = 2, .worker_queue = 2, .large_body_bytes = 10});
  const std::string large(11, 'l');
  RawClient blocker = connect(), one = connect(), other = connect();
  blocker.send(post("/block", large));
  held.take();
  one.send(post("/echo", large));
  other.send(post("/echo", large));
  ASSERT_TRUE(eventually([&] { return one.has_input() || other.has_input(); }));
  if (other.has_input()) std::swap(one, other);
  expect_refusal(one, 503, "half may be large");
  EXPECT_EQ(connect().ask(post("/echo", "small")).body, "small");
  EXPECT_FALSE(other.has_input());
  is_blocked = false;
  EXPECT_EQ(other.read_response().body, large);
}

TEST_F(Http, RefusesAllThatHaveHadNoStatus) {
  start();
  RawClient waiting = connect(), streaming = connect(), uploading = connect();
  const auto exchanges = {hold(waiting), stream(streaming)};
  EXPECT_EQ(uploading.ask(head_of_upload(9)).status, 100);
  transport->refuse_unanswered();
  EXPECT_THAT(waiting.read_response().body, HasSubstr("shutting down"));
  expect_refusal(uploading, 503, "shutting down");
  exchanges.begin()[1]->send("more");
  EXPECT_EQ(streaming.read_chunk(), "more");
}

TEST_F(Http, EvictsTheIdlestConnectionAndNeverOneThatIsBeingAnswered) {
  start({.connections = 4});
  RawClient first = connect(), second = connect();
  const auto exchanges = {hold(first), stream(second)};
  RawClient slow = connect();
  EXPECT_EQ(slow.ask(head_of_upload(9)).status, 100);
  RawClient idle = connect();
  EXPECT_EQ(idle.ask(get("/now")).status, 200);

  RawClient newcomer = connect();
  EXPECT_EQ(newcomer.ask(get("/now")).status, 200);
  expect_refusal(slow, 503, "too many connections");
  RawClient surplus = connect();
  surplus.send(get("/hold"));
  expect_refusal(surplus, 503, "2 requests in progress");
  EXPECT_EQ(idle.read_to_end(), "");
  for (const auto& exchange : exchanges) EXPECT_FALSE(exchange->is_gone());
}

TEST_F(Http, MakesRoomWhenTheProcessRunsOutOfDescriptors) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizers need descriptors of their own";
#endif
  start();
  RawClient idle = connect();
  EXPECT_EQ(idle.ask(get("/now")).status, 200);

  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
  const rlimit low{64, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
  std::vector<Descriptor> hoard;
  for (int fd = 0; (fd = dup(STDERR_FILENO)) >= 0;) hoard.emplace_back(fd);
  hoard.pop_back();  // for the client's end
  EXPECT_EQ(idle.ask(get("/now")).status, 200);
  EXPECT_NO_THROW({
    RawClient newcomer = connect();
    EXPECT_EQ(newcomer.ask(get("/now")).status, 200);
    EXPECT_EQ(idle.read_to_end(), "");
  });
  setrlimit(RLIMIT_NOFILE, &before);
}

TEST_F(Http, BusyWorkersHoldUpNothingThatIsAnsweredAtOnce) {
  start({.workers = 1, .worker_queue = 1});
  RawClient blocker = connect(), one = connect(), other = connect();
  blocker.send(get("/block"));
  held.take();
  one.send(post("/echo", "waited"));
  other.send(post("/echo", "waited"));
  ASSERT_TRUE(eventually([&] { return one.has_input() || other.has_input(); }));
  if (other.has_input()) std::swap(one, other);
  expect_refusal(one, 503, "1 requests that wait");
  EXPECT_EQ(connect().ask(get("/now")).body, "now");
  is_blocked = false;
  EXPECT_EQ(other.read_response().body, "waited");
}

TEST_F(Http, AnExchangeMayOutliveTheServer) {
  start();
  RawClient client = connect();
  const auto exchange = stream(client);
  std::thread sender([&] {
    while (!exchange->is_gone()) exchange->send("x");
    exchange->end_stream();
  });
  EXPECT_THAT(client.read_chunk(), testing::Optional(HasSubstr("x")));
  transport.reset();
  sender.join();
  EXPECT_FALSE(outcomes.take().is_whole);
}

TEST_F(Http, ListensOnBothFamiliesAndNamesAPortThatIsTaken) {
  transport.emplace(std::vector<std::string>{"::1", "127.0.0.1"}, 0, HttpLimits(), *this);
  EXPECT_EQ(connect().ask(get("/now")).body, "now");
  EXPECT_THAT([&] { Transport({"127.0.0.1"}, transport->port(), {}, *this); }, test::FailsWith("another --port"));
  if (transport->address() != "::1") GTEST_SKIP() << "this machine has no IPv6";
  EXPECT_EQ(RawClient(transport->port(), "::1").ask(get("/now")).body, "now");
}

TEST_F(Http, ManyClientsThatComeAndGoEachGetTheirOwnAnswer) {
  start();
  const auto visit = [this](int seed) {
    test::Random random(seed);
    for (int i = 0; i < 40; ++i) {
      RawClient client = connect();
      const std::string text = fmt::format("{}.{}{}", seed, i, std::string(random.below(300), '-'));
      const std::string request = post("/stream", text);
      EXPECT_EQ(client.ask(post("/echo", text)).body, text);
      client.send(request.substr(0, random.one_in(4) ? random.below(request.size()) : request.size()));
      if (random.one_in(2)) continue;
      client = connect();
      client.ask(request);
      std::string streamed;
      for (std::string chunk; !(chunk = client.read_chunk().value_or("")).empty();) streamed += chunk;
      EXPECT_EQ(streamed, text);
    }
  };
  std::vector<std::jthread> clients(8);
  for (int i = 0; i < clients.size(); ++i) clients[i] = std::jthread(visit, i);
  clients.clear();
  EXPECT_TRUE(eventually([&] { return transport->is_idle(); }));
}

}  // namespace
}  // namespace hunch::server

// A real stage on loopback refuses with the cause, and goes on serving.

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <future>

#include "distributed/grpc/network.h"
#include "distributed/ring/control_channel.h"
#include "distributed/ring/signature.h"
#include "hunch/engine.h"
#include "ring/cluster.h"

namespace hunch::test {
namespace {

using namespace ring;
using testing::HasSubstr;

constexpr int kRowWidth = 64;

// The status of grpc.health.v1: 1 is SERVING and 2 NOT_SERVING.
int health(const std::string& address, const std::string& service) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  grpc::GenericStub stub(grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::minutes(1));
  const grpc::Slice question(std::string{'\x0a', static_cast<char>(service.size())} + service);
  grpc::CompletionQueue queue;
  const auto call = stub.PrepareUnaryCall(&context, "/grpc.health.v1.Health/Check", {&question, 1}, &queue);
  grpc::ByteBuffer answer;
  grpc::Status status;
  call->StartCall();
  call->Finish(&answer, &status, &status);
  void* tag = nullptr;
  bool succeeded = false;
  grpc::Slice bytes;
  if (!queue.Next(&tag, &succeeded) || !status.ok() || !answer.DumpToSingleSlice(&bytes).ok()) return -1;
  return bytes.size() == 2 ? bytes.begin()[1] : -1;
}

TEST(Keepalive, FindsADeadPeerInFifteenSecondsWhicheverTimeoutGrpcObeys) {
  const std::map<std::string, int> arguments(std::begin(kKeepalive), std::end(kKeepalive));
  for (const char* timeout : {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, "grpc.http2.ping_timeout_ms"})
    EXPECT_EQ(arguments.at(GRPC_ARG_KEEPALIVE_TIME_MS) + arguments.at(timeout), 15'000);
  EXPECT_EQ(arguments.at(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS), 1);
  EXPECT_EQ(arguments.at(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA), 0);
}

class Grpc : public testing::Test {
 protected:
  void start(StageServerOptions options = {.is_secure = true}) {
    if (options.listen == StageServerOptions().listen) options.listen = "127.0.0.1:0";
    options.log = log_.writer();
    stage_.reset();
    stage_ = std::make_unique<StageServer>(model_, EngineOptions{.threads = 1}, options);
    join_ = Join::parse(stage_->join_string());
  }

  static Engine coordinate(const Model& model, const Join& join, EngineOptions options = {}, double wait = 60) {
    options.threads = 1;
    options.stages = {.joins = {join.text()}, .wait_seconds = wait};
    return Engine(model, options);
  }

  void expect_service() {
    const Request asked = request("still there?", 8);
    expect_same(coordinate(model_, join_).generate(asked), Engine(model_, {.threads = 1}).generate(asked));
  }

  wire::Order hello() const {
    wire::Order order;
    *order.mutable_hello()->mutable_signature() = signature_of(ModelLayers(model_, {.threads = 1}).facts());
    return order;
  }

  // Sends the messages, and returns why the link then closes.
  std::string refusal(Call call, const std::string& key, const std::vector<std::string>& messages) {
    const auto cause = std::make_shared<std::promise<std::string>>();
    std::future<std::string> heard = cause->get_future();
    const std::unique_ptr<Link> link = network_->dial(join_.endpoint, call, key);
    link->start({[](const std::string&) {}, [cause](const Error& error) { cause->set_value(error.what()); }});
    for (const std::string& message : messages) link->send(message);
    return heard.wait_for(std::chrono::minutes(1)) == std::future_status::ready ? heard.get() : "it stayed open";
  }

  // Forms a ring of two by hand, and sends one message of work. Returns why its stream or its session ends.
  std::string refusal_of_work(const std::string& message, bool ends_session = true) {
    ControlChannel control(*network_, join_, kQuick);
    control.send(hello());
    const std::string ticket = control.await(wire::Report::kWelcome, kHangMs).welcome().ticket();
    wire::Order order;
    order.mutable_load()->set_first(1);
    order.mutable_load()->set_end(kLayers);
    control.send(order);
    control.await(wire::Report::kLoaded, kHangMs, [](const auto&) {});
    const std::shared_ptr<Link> answers = network_->dial(join_.endpoint, Call::answers, ticket);
    answers->start({[weak = std::weak_ptr(answers)](const std::string&) {
      if (const auto link = weak.lock()) link->send("");
    }});
    order.mutable_connect()->set_machines(2);
    control.send(order);
    control.await(wire::Report::kMeasured, kHangMs);
    if (!ends_session) return refusal(Call::work, ticket, {message});

    const std::unique_ptr<Link> work = network_->dial(join_.endpoint, Call::work, ticket);
    work->start({[](const std::string&) {}});
    work->send(message);
    eventually([&] { return control.fault().has_value(); });
    return control.fault().value_or(Error(ErrorKind::io, "it stayed open")).what();
  }

  TempDir folder_;
  Model model_ = small_model(folder_ / "m");
  Log log_;
  std::unique_ptr<StageServer> stage_;
  Join join_;
  std::unique_ptr<Network> network_ =
      make_grpc_network(4 * max_message_bytes(kRowWidth));  // sends what a stage refuses
};

TEST_F(Grpc, AWrongSecretOrFingerprintIsRefused) {
  start();
  Join wrong = join_;
  wrong.secret = random_key();
  EXPECT_THAT([&] { coordinate(model_, wrong); }, FailsWith("the secret in the join string is wrong"));
  wrong = {{join_.endpoint.address, random_key() + random_key()}, join_.secret};
  EXPECT_THAT([&] { coordinate(model_, wrong); }, FailsWith("its certificate is not the one in the join string"));
  EXPECT_THAT([&] { coordinate(model_, {{join_.endpoint.address}}, {}, 0); }, FailsWith("needs its whole join string"));
  for (const Call call : {Call::work, Call::answers, Call::echo})
    EXPECT_THAT(refusal(call, join_.secret, {}), HasSubstr("the ticket is not"));
  EXPECT_EQ(log_.count("has joined"), 0);
  expect_service();
  EXPECT_EQ(log_.count(join_.secret), 0);
}

TEST_F(Grpc, FailedHandshakesLeaveTheLogQuiet) {
  start();
  const Endpoint right = join_.endpoint;
  testing::internal::CaptureStderr();
  const Stopwatch trying;
  for (int attempt = 0; attempt < 30; ++attempt) {
    join_.endpoint.fingerprint = attempt % 3 == 0 ? "" : attempt % 3 == 1 ? random_key() : right.fingerprint;
    refusal(Call::control, "a guess", {});
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_LE(log_.lines().size(), 1 + trying.milliseconds() / 60'000);
}

TEST_F(Grpc, WhatWouldChangeTheBitsIsRefused) {
  start();
  RandomModel{.layers = kLayers}.write(folder_ / "wider");
  EXPECT_THAT([&] { coordinate(Model(folder_ / "wider"), join_); }, FailsWith("its model is"));
  EXPECT_THAT([&] { coordinate(small_model(folder_ / "tuned", 2), join_); }, FailsWith("its weights of layer"));
  EXPECT_THAT([&] { coordinate(model_, join_, {.key_cache = CacheType::q8_0}); }, FailsWith("`key_cache`"));
  EXPECT_THAT([&] { coordinate(model_, join_, {.value_cache = CacheType::q8_0}); }, FailsWith("`value_cache`"));
  wire::Order order = hello();
  order.mutable_hello()->mutable_signature()->set_contract(99);
  EXPECT_THAT(refusal(Call::control, join_.secret, {order.SerializeAsString()}), HasSubstr("numerical contract"));
  order.mutable_hello()->mutable_signature()->set_protocol(99);
  EXPECT_THAT(refusal(Call::control, join_.secret, {order.SerializeAsString()}),
              HasSubstr("its protocol version is 4, and the coordinator's is 99"));
  expect_service();
}

TEST_F(Grpc, ABadOrderIsRefused) {
  start();
  const auto refused = [&](const std::vector<std::string>& orders) {
    return refusal(Call::control, join_.secret, orders);
  };
  const std::string greeting = hello().SerializeAsString();
  wire::Order order;
  order.mutable_load()->set_end(kLayers + 1);
  EXPECT_THAT(refused({"\xff\xff"}), HasSubstr("a malformed message"));
  EXPECT_THAT(refused({std::string(kMaxControlBytes + 1, 0)}), HasSubstr("an oversized message"));
  EXPECT_THAT(refused({std::string(2 * max_message_bytes(kRowWidth), 0)}), HasSubstr("an oversized message"));
  EXPECT_THAT(refused({order.SerializeAsString()}), HasSubstr("one greeting must come first"));
  EXPECT_THAT(refused({greeting, greeting}), HasSubstr("one greeting must come first"));
  EXPECT_THAT(refused({greeting, order.SerializeAsString()}), HasSubstr("cannot run layers"));
  order.mutable_connect()->set_machines(2);
  EXPECT_THAT(refused({greeting, order.SerializeAsString()}), HasSubstr("out of turn"));
  expect_service();
}

TEST_F(Grpc, BadWorkIsRefused) {
  start();
  const auto work = [](uint64_t serial, NodeId parent, int start) {
    const Node node{1, parent, true};
    const Segment segment{.sequence = 0, .nodes = {&node, 1}, .certain = 1, .start = start};
    Pass pass;
    pass.serial = serial;
    pass.set_segments({&segment, 1});
    pass.rows.resize(kRowWidth);
    return write_pass(pass);
  };
  EXPECT_THAT(refusal_of_work("\xff\xff"), HasSubstr("a malformed message"));
  EXPECT_THAT(refusal_of_work(work(2, kTip, 0)), HasSubstr("pass 2 came where 1 was due"));
  EXPECT_THAT(refusal_of_work(work(1, 77, 0)), HasSubstr("77"));
  EXPECT_THAT(refusal_of_work(work(1, kTip, 5)), HasSubstr("should start at position 5"));
  EXPECT_THAT(refusal_of_work(write_probe(max_message_bytes(kRowWidth)), false), HasSubstr("an oversized message"));
  expect_service();
}

TEST_F(Grpc, TheHealthCheckAnswers) {
  start({});
  EXPECT_EQ(health(stage_->address(), ""), 1);
  EXPECT_EQ(health(stage_->address(), kServiceName), 2);
  const Engine engine = coordinate(model_, join_);
  EXPECT_EQ(health(stage_->address(), kServiceName), 1);
}

TEST_F(Grpc, TheJoinStringOutlastsARestart) {
  StageServerOptions options{.is_secure = true, .identity_file = folder_ / "identity"};
  start(options);
  const std::string before = stage_->join_string();
  Engine engine = coordinate(model_, join_);
  const Reply first = engine.generate(request("a", 8));
  options.listen = stage_->address();
  start(options);
  EXPECT_EQ(stage_->join_string(), before);
  expect_same(engine.generate(request("a", 8)), first);
  EXPECT_TRUE(eventually([&] { return !engine.step() && log_.count("Holding") == 2; }));
}

TEST_F(Grpc, ATakenPortAndAStageThatHasGoneAreClearErrors) {
  start();
  const std::string address = stage_->address();
  EXPECT_THAT([&] { StageServer(model_, {.threads = 1}, {.listen = address}); },
              FailsWith("cannot listen on " + address + ": the port is taken"));
  EXPECT_THAT([&] { StageServer(model_, {}, {.listen = "7070"}); }, FailsWith("`listen` takes HOST:PORT"));
  stage_.reset();
  EXPECT_THAT([&] { coordinate(model_, join_, {}, 0); }, FailsWith(address + " (nothing listens there)"));
}

}  // namespace
}  // namespace hunch::test

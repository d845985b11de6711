// Stages without a model: what they are sent, what they keep, and what they refuse.

#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <future>
#include <numeric>

#include "distributed/ring/control_channel.h"
#include "distributed/ring/signature.h"
#include "distributed/ring/supplier.h"
#include "hub/digest.h"
#include "ring/cluster.h"
#include "runtime/speculator_choice.h"
#include "support/families.h"

namespace hunch::test {
namespace {

using ring::Call;
using testing::HasSubstr;

std::vector<std::filesystem::path> pieces_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> files(std::filesystem::directory_iterator(folder / "v1"), {});
  std::erase_if(files, [](const std::filesystem::path& file) { return file.extension() == ".tmp"; });  // being renamed
  return files;
}

uint64_t bytes_in(const std::filesystem::path& folder) {
  uint64_t bytes = 0;
  for (const std::filesystem::path& file : pieces_in(folder)) bytes += file_size(file);
  return bytes;
}

class Supplied : public testing::Test {
 protected:
  Supplied() {
    cluster_.network.set_weather([this](Call call, bool is_from_coordinator, const std::string& message) {
      if (call != Call::supply || !is_from_coordinator) return std::optional(0.0);
      if (sent_ >= cut_at_) return std::optional<double>();
      const uint64_t sent = sent_ += ring::read_delivery(message).bytes().size();
      if (on_delivery_) on_delivery_(sent);
      return std::optional(0.0);
    });
  }

  void start(int stage = 1, uint64_t limit = 1 << 30, const EngineOptions& options = {}) {
    cluster_.start_without_model(stage, kept_, limit, options);
  }

  // Compares a reply with one machine's, and returns the bytes that were sent for it.
  uint64_t run(const std::vector<int>& layers, const EngineOptions& options = {}) {
    std::vector<int> stages(std::max<size_t>(layers.size(), 2) - 1);
    std::iota(stages.begin(), stages.end(), 1);
    LanguageModel ring = cluster_.coordinate(stages, {.layers = layers}, options);
    const std::unique_ptr<Backend> backend = BackendChoice({.threads = 1}).open();
    Scheduler scheduler(std::move(ring), byte_table(), make_speculator(model_, options, *backend),
                        {.context = kContext});
    const Request asked = request("one two three, one two", 8);
    expect_same(generate(scheduler, asked), plain_reply(model_, asked));
    return sent_.exchange(0);
  }

  void use(const RandomModel& spec, std::string_view name = "other") {
    spec.write(folder_ / name);
    cluster_.use(model_ = Model(folder_ / name));
  }

  // With each tensor rounded up to a multiple of `block`.
  uint64_t bytes_of_layers(int first, int end, uint64_t block = 1) const {
    uint64_t bytes = 0;
    for (const Graph graph = model_.parts().architecture->layers(first, end); const TensorUse& use : graph.tensors())
      bytes += round_up(use.tensor.bytes(), block);
    return bytes;
  }

  uint64_t disk_for_layers(int first, int end) const { return bytes_of_layers(first, end, PieceFolder::kBlockBytes); }

  std::unique_ptr<Scheduler> form(const StageOptions& options, const EngineOptions& own = {}) {
    return std::make_unique<Scheduler>(cluster_.coordinate({1}, options, own), byte_table(), no_drafts(),
                                       Limits{.context = kContext});
  }

  // Its layers' weights are small, and each one's cache may take over 200 MB.
  void use_huge_caches() {
    RandomModel spec = family("gemma3");
    spec.edit = [edit = spec.edit](gguf::Metadata& metadata, std::vector<gguf::TensorInfo>& tensors) {
      edit(metadata, tensors);
      metadata.set_u32("gemma3.attention.sliding_window", 1 << 21);
      metadata.set_u32("gemma3.attention.sliding_window_pattern", 0);  // all layers
    };
    use(spec);
  }

  uint64_t header_bytes() const { return ModelLayers(model_, {.threads = 1}).pieces()->size_of(0); }

  // Plays a coordinator up to the second welcome, and then gives `orders`. Returns why the stage ends the session.
  std::string refusal(ring::PieceSource& source, const std::function<void(ring::wire::Order&)>& alter = {},
                      const std::vector<ring::wire::Order>& orders = {}) {
    const std::unique_ptr<ring::Network> network = cluster_.network.from("stranger");
    const ring::Join join{{Cluster::address(1)}};
    ring::ControlChannel control(*network, join, kQuick);
    const auto send = [&](ring::wire::Order& order) {
      if (alter) alter(order);
      control.send(order);
      return control.await(ring::wire::Report::kWelcome, kHangMs, [](const auto&) {});
    };
    try {
      ring::wire::Order order;
      *order.mutable_hello()->mutable_signature() = ring::signature_of(ModelLayers(model_, {.threads = 1}).facts());
      const std::string ticket = send(order).welcome().ticket();
      const ring::Supplier supplier(network->dial(join.endpoint, Call::supply, ticket), source, [](uint32_t) {});
      order.mutable_open()->set_pieces(source.count());
      send(order);
      for (const ring::wire::Order& next : orders) {
        control.send(next);
        control.await(next.has_load() ? ring::wire::Report::kLoaded : ring::wire::Report::kMeasured, kHangMs,
                      [](const auto&) {});
      }
    } catch (const Error& cause) {
      return cause.what();
    }
    return "it was accepted";
  }

  TempDir folder_;
  std::filesystem::path kept_ = folder_ / "layers";
  Model model_ = small_model(folder_ / "m");
  std::atomic<uint64_t> sent_ = 0;
  std::atomic<uint64_t> cut_at_ = UINT64_MAX;  // deliveries are lost from so many bytes on
  std::function<void(uint64_t sent)> on_delivery_;
  Cluster cluster_{model_};
};

TEST_F(Supplied, AStageIsSentItsOwnLayersOnceWhateverTheRestartsAndCuts) {
  start();
  EXPECT_EQ(run({4, 2}), header_bytes() + bytes_of_layers(4, 6));
  EXPECT_EQ(run({4, 2}), 0);
  start();
  EXPECT_EQ(run({4, 2}), 0);
  EXPECT_EQ(run({3, 3}), bytes_of_layers(3, 4));
  start(2);  // it shares the folder
  EXPECT_EQ(run({3, 1, 2}), 0);
  EXPECT_EQ(bytes_in(kept_), header_bytes() + bytes_of_layers(3, 6));
}

TEST_F(Supplied, OneStageServesEveryFamilyInTurnWithItsTaps) {
  start();
  for (const Family& each : families()) {
    SCOPED_TRACE(each.name);
    use(each.model, each.name);
    EXPECT_GT(run({2, 4}, {.tree_size = 3, .draft_passes = 1}), 0);
  }
}

TEST_F(Supplied, ATensorMayTakeSeveralPieces) {
  use({.type = gguf::TensorType::f32, .layers = 2, .width = 64, .hidden = 17'024});
  ASSERT_GT(model_.parts().file.find("blk.1.ffn_up.weight")->bytes(), ring::kPieceBytes);
  start();
  EXPECT_EQ(run({1, 1}), header_bytes() + bytes_of_layers(1, 2));
}

TEST_F(Supplied, LoadedLayersNeverServeAnotherModelWithTheSameHeader) {
  start();
  run({2, 4});
  use({.layers = kLayers, .width = 64, .hidden = 96, .seed = 2});
  EXPECT_EQ(run({2, 4}), bytes_of_layers(2, 6));
  cluster_.use(model_ = Model(folder_ / "m"));
  EXPECT_EQ(run({2, 4}), 0);
}

TEST_F(Supplied, ABrokenTransferGoesOnWhereItStopped) {
  start();
  const uint64_t all = header_bytes() + bytes_of_layers(1, 6);
  cut_at_ = all / 2;
  const std::future<void> restart = std::async(std::launch::async, [&] {
    EXPECT_TRUE(eventually([&] { return sent_ >= cut_at_ && bytes_in(kept_) == sent_; }));
    cluster_.kill(1);
    EXPECT_TRUE(eventually([&] { return cluster_.notices.count("Waiting for") > 0; }));
    cut_at_ = UINT64_MAX;
    start();
  });
  EXPECT_EQ(run({1, 5}), all);
  restart.wait();
  EXPECT_EQ(cluster_.logs[1].count("Receiving"), 2);
}

TEST_F(Supplied, DamagedAndMissingPiecesAreSentAgain) {
  start();
  run({2, 4});
  for (const bool restarts : {true, false}) {
    if (!restarts) run({5, 1});  // the stage unloads those layers, but has verified their pieces
    uint64_t damaged = 0;
    int count = 0;
    for (const char* name : {"blk.2.attn_q.weight", "blk.3.ffn_up.weight", "blk.4.attn_norm.weight"}) {
      const std::vector<std::byte> tensor = model_.parts().file.find(name)->read_bytes();
      std::string bytes(reinterpret_cast<const char*>(tensor.data()), tensor.size());
      const std::filesystem::path file = kept_ / "v1" / hub::Digest(hub::Digest::Algorithm::sha256).add(bytes).finish();
      damaged += file_size(file);
      bytes[bytes.size() / 2] ^= 1;
      write_file(file, count == 0 ? bytes : bytes.substr(0, 5));
      if (++count == 3) remove(file);
    }
    if (restarts) start();
    EXPECT_EQ(run({2, 4}), damaged) << restarts;
  }
}

TEST_F(Supplied, TheFolderKeepsItsLimitByDroppingWhatWasUsedLongestAgo) {
  const uint64_t share = bytes_of_layers(4, 6);
  const uint64_t limit = 2 * disk_for_layers(4, 6) + PieceFolder::disk_bytes(header_bytes());
  start(1, limit);
  write_file(kept_ / "v1/notes", "");
  const auto run_model = [&](uint64_t seed) {
    use({.layers = kLayers, .width = 64, .hidden = 96, .seed = seed}, std::to_string(seed));
    const uint64_t sent = run({4, 2});
    EXPECT_LE(bytes_in(kept_), limit);
    return sent;
  };
  run_model(1);
  EXPECT_EQ(run_model(2), share);
  EXPECT_EQ(run_model(1), 0);
  EXPECT_EQ(run_model(3), share);
  EXPECT_EQ(run_model(1), 0);
  EXPECT_EQ(run_model(2), share);
  PieceFolder(kept_, 1).make_room(0, {});
  EXPECT_THAT(pieces_in(kept_), testing::ElementsAre(kept_ / "v1/notes"));
}

TEST_F(Supplied, ThePlanMindsTheFolder) {
  start(1, disk_for_layers(4, 6));  // so the header leaves room for only one
  run({});
  EXPECT_EQ(cluster_.plans.back().machines[1].first_layer, kLayers - 1);
  EXPECT_THAT([&] { run({3, 3}); }, FailsWith("on its disk, or in its `layers_folder_bytes`"));
}

TEST_F(Supplied, TinyPiecesCountAsWholeBlocks) {
  const PieceFolder folder(kept_, 2 * PieceFolder::kBlockBytes);
  for (const char digit : {'1', '2', '3'}) write_file(kept_ / "v1" / std::string(64, digit), "x");
  folder.make_room(0, {});
  EXPECT_THAT(pieces_in(kept_), testing::SizeIs(2));
}

TEST_F(Supplied, RoomIsMadeDuringATransferForWhatAnotherStageHasStored) {
  const uint64_t header = header_bytes(), all = header + bytes_of_layers(1, 6), limit = 2 * disk_for_layers(1, 6);
  const std::filesystem::path other = kept_ / "v1" / std::string(64, '0');
  std::atomic<bool> was_stored = false, was_removed = false;
  on_delivery_ = [&](uint64_t sent) {
    if (sent > header && !was_stored.exchange(true)) write_file(other, std::string(limit, 'x'));
    if (sent == all) was_removed = !exists(other);
  };
  start(1, limit);
  run({1, 5});
  EXPECT_TRUE(was_stored && was_removed);
}

TEST_F(Supplied, TheFolderMayBeDeletedDuringATransfer) {
  const uint64_t header = header_bytes();
  std::atomic<bool> was_deleted = false;
  on_delivery_ = [&](uint64_t sent) {
    if (sent > header && !was_deleted.exchange(true)) remove_all(kept_);
  };
  start();
  run({2, 4});
  EXPECT_TRUE(was_deleted);
  EXPECT_EQ(cluster_.logs[1].count("has joined"), 1);
}

TEST_F(Supplied, MatricesThatAreLoadedAreNotSentAgain) {
  start();
  run({3, 3});
  remove_all(kept_);
  const uint64_t norms = 2 * model_.parts().file.find("blk.3.attn_norm.weight")->bytes();
  EXPECT_EQ(run({2, 4}), bytes_of_layers(2, 3) + 3 * norms);
}

TEST_F(Supplied, ARingGoesOnWhileAReturningStageIsSentItsLayers) {
  start();
  const std::unique_ptr<Scheduler> ring = form({.layers = {1, 5}});
  const Request asked = request("one two three", 4);
  const auto idles_until = [&](const std::function<bool()>& condition) {
    return eventually([&] { return !ring->step() && condition(); });
  };
  cluster_.kill(1);
  ASSERT_TRUE(idles_until([&] { return cluster_.addresses().size() == 1; }));
  remove_all(kept_);
  cut_at_ = sent_.exchange(0) / 2;
  start();
  ASSERT_TRUE(idles_until([&] { return sent_ >= cut_at_; }));
  expect_same(generate(*ring, asked), plain_reply(model_, asked));
  EXPECT_EQ(cluster_.notices.count("is back"), 0);

  cluster_.kill(1);
  cut_at_ = UINT64_MAX;
  start();
  ASSERT_TRUE(idles_until([&] { return cluster_.addresses().size() == 2; }));
  expect_same(generate(*ring, asked), plain_reply(model_, asked));
  EXPECT_EQ(cluster_.notices.count("Could not take back"), 1);
}

TEST_F(Supplied, AStageThatReturnsWithASmallerFolderGetsFewerLayers) {
  start();
  const std::unique_ptr<Scheduler> ring = form({.layers = {1, 5}});
  cluster_.kill(1);
  ASSERT_TRUE(eventually([&] { return !ring->step() && cluster_.addresses().size() == 1; }));
  remove_all(kept_);
  start(1, disk_for_layers(4, 6));
  ASSERT_TRUE(eventually([&] { return !ring->step() && cluster_.addresses().size() == 2; }));
  EXPECT_EQ(cluster_.plans.back().machines[1].first_layer, kLayers - 1);
}

TEST_F(Supplied, TheWaitForANeededStageStartsAgainIfItsTransferMakesHeadway) {
  start();
  const std::unique_ptr<Scheduler> ring = form({.wait_seconds = 1}, cluster_.with_room_for(2, true));
  cluster_.kill(1);
  ASSERT_TRUE(eventually([&] { return !ring->step() && !ring->status().outage.empty(); }));
  remove_all(kept_);
  cut_at_ = sent_.exchange(0) / 2;
  start();
  const Request asked = request("one two three", 4);
  const SequenceId id = ring->submit(asked);
  std::future<void> loss = std::async(std::launch::async, [&] {
    EXPECT_TRUE(eventually([&] { return sent_ >= cut_at_; }));
    cluster_.kill(1);
  });
  ring->step();
  loss.get();
  cut_at_ = UINT64_MAX;
  start();
  ASSERT_TRUE(eventually([&] { return !ring->step(); }));
  expect_same(ring->take_reply(id).value(), plain_reply(model_, asked));
}

TEST_F(Supplied, CachesAndQueuesCountAgainstAStagesMemory) {
  const auto refused = [&](uint64_t memory) {
    start(1, 1 << 30, {.memory_budget = memory});
    std::vector<ring::wire::Order> orders(2);
    orders[0].mutable_load()->set_first(kLayers - 1);
    orders[0].mutable_load()->set_end(kLayers);
    orders[1].mutable_connect()->set_machines(ring::kMaxMachines);
    return refusal(*ModelLayers(model_, {.threads = 1}).pieces(), {}, orders);
  };
  EXPECT_THAT(refused(10'000'000), HasSubstr("the passes in a ring of 64 machines may take 41 MB, and it has 10 MB"));
  use_huge_caches();
  EXPECT_THAT(refused(100'000'000), testing::ContainsRegex("layers 5 to 5 need [0-9]{3} MB, and it has 100 MB"));
}

TEST_F(Supplied, AMachineIsTimedOnlyOnceItHasMemoryForALayersCache) {
  use_huge_caches();
  uint64_t pages = 0;
  if (!(std::ifstream("/proc/self/statm") >> pages)) GTEST_SKIP() << "the process's size is unknown";
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_AS, &before), 0);
  const rlimit low{pages * sysconf(_SC_PAGESIZE) + 200'000'000, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &low), 0);
  ModelLayers layers(model_, {.threads = 1});
  EXPECT_EQ(layers.machine().ms_per_byte, 0);
  ASSERT_EQ(setrlimit(RLIMIT_AS, &before), 0);
  EXPECT_GT(layers.machine().ms_per_byte, 0);
}

// Passes on a real model, except for what a test replaces.
struct FalsePieces final : ring::PieceSource {
  explicit FalsePieces(ring::PieceSource& source) : real(source) {}

  uint32_t count() const override { return real.count(); }
  std::vector<uint32_t> first_needed() const override { return {}; }
  uint32_t size_of(uint32_t index) const override { return size.value_or(real.size_of(index)); }
  std::string digest_of(uint32_t index) override { return digest.value_or(real.digest_of(index)); }
  void read(uint32_t index, uint32_t offset, std::span<std::byte> out) const override {
    if (!sends_zeros) real.read(index, offset, out);
  }

  ring::PieceSource& real;
  std::optional<uint32_t> size;
  std::optional<std::string> digest;
  bool sends_zeros = false;
};

TEST_F(Supplied, WhatIsSentIsCheckedAndCannotHarmALaterCoordinator) {
  start();
  ModelLayers layers(model_, {.threads = 1});
  const auto refused = [&](std::optional<uint32_t> size, std::optional<std::string> digest, bool sends_zeros) {
    FalsePieces pieces(*layers.pieces());
    pieces.size = size;
    pieces.digest = std::move(digest);
    pieces.sends_zeros = sends_zeros;
    return refusal(pieces);
  };
  EXPECT_THAT(refused({}, {}, true), HasSubstr("does not match its SHA-256"));
  EXPECT_THAT(refused({}, "../" + std::string(61, 'a'), false), HasSubstr("without a valid digest"));
  EXPECT_THAT(refused(ring::kPieceBytes + 1, {}, true), HasSubstr("without a valid digest and size"));
  EXPECT_THAT(pieces_in(kept_), testing::IsEmpty());
  const std::string of_zeros = hub::Digest(hub::Digest::Algorithm::sha256).add(std::string(99, 0)).finish();
  EXPECT_THAT(refused(99, of_zeros, true), HasSubstr("is not a GGUF file"));

  const auto with = [&](const std::function<void(ring::wire::Order&)>& alter) {
    return refusal(*layers.pieces(), alter);
  };
  const auto with_pieces = [&](uint32_t count) {
    return with([&](auto& order) {
      if (order.has_open()) order.mutable_open()->set_pieces(count);
    });
  };
  EXPECT_THAT(with_pieces(ring::kMaxPieces + 1), HasSubstr("where the limit is"));
  EXPECT_THAT(with_pieces(2), HasSubstr("is truncated"));
  EXPECT_THAT(with([](auto& order) {
                if (order.has_open()) order.mutable_load();
              }),
              HasSubstr("an order before the model"));
  EXPECT_THAT(with([](auto& order) { order.mutable_hello()->mutable_signature()->set_key_cache("f8"); }),
              HasSubstr("the unknown cache type 'f8'"));
  EXPECT_THAT(with([](auto& order) { order.mutable_hello()->mutable_signature()->set_protocol(3); }),
              HasSubstr("its protocol version is 4"));
  run({3, 3});
}

TEST_F(Supplied, ALongStringOfTheHeaderIsCutInTheLog) {
  RandomModel{.edit = [](gguf::Metadata& metadata, std::vector<gguf::TensorInfo>&) {
    metadata.set_string("general.architecture", std::string(100'000, 'x'));
  }}.write(folder_ / "long");
  const gguf::Reader file(folder_ / "long");
  RememberedHashes hashes(model_, {});
  ModelPieces pieces(file, hashes);
  start();
  refusal(pieces);
  ASSERT_TRUE(eventually([&] { return cluster_.logs[1].count("has ended: the architecture 'xxx") > 0; }));
  EXPECT_LT(cluster_.logs[1].lines().back().size(), 1100);
}

TEST_F(Supplied, ACoordinatorRefusesRequestsPastTheEndOrWithoutReceipts) {
  ModelLayers layers(model_, {.threads = 1});
  const auto refused = [&](uint32_t piece, uint32_t offset, size_t times) {
    std::promise<std::unique_ptr<ring::Supplier>> accepted;
    cluster_.network.listen("supplier", [&](Call, const std::string&, std::unique_ptr<ring::Link> link) {
      accepted.set_value(std::make_unique<ring::Supplier>(std::move(link), *layers.pieces(), [](uint32_t) {}));
    });
    const std::unique_ptr<ring::Link> link = cluster_.network.from("stage")->dial({"supplier"}, Call::supply, "");
    const auto cause = std::make_shared<std::promise<std::string>>();
    link->start({[](const std::string&) {}, [cause](const Error& error) { cause->set_value(error.what()); }});
    const std::unique_ptr<ring::Supplier> supplier = accepted.get_future().get();
    ring::wire::Request asked;
    asked.set_piece(piece);
    asked.set_offset(offset);
    for (size_t i = 0; i < times; ++i) link->send(asked.SerializeAsString());
    std::string heard = cause->get_future().get();
    cluster_.network.kill("supplier");
    return heard;
  };
  EXPECT_THAT(refused(layers.pieces()->count(), 0, 1), HasSubstr("past the model's end"));
  EXPECT_THAT(refused(1, UINT32_MAX, 1), HasSubstr("past the model's end"));
  EXPECT_THAT(refused(0, 0, ring::kMaxOpenRequests + 1), HasSubstr("requests for pieces are open"));
}

TEST_F(Supplied, AFileThatChangesUnderTheCoordinatorIsNamed) {
  start();
  cluster_.network.set_weather([&](Call call, bool, const std::string&) {
    if (call == Call::supply) last_write_time(folder_ / "m", std::filesystem::file_time_type());
    return 0.0;
  });
  EXPECT_THAT([&] { cluster_.coordinate({1}); }, FailsWith("has changed since it was opened"));
}

}  // namespace
}  // namespace hunch::test

// Prompts with images, on a scripted model and a mock encoder. ring/image_test.cc has real ones.

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/dispatch.h"
#include "base/error.h"
#include "engine/mocks.h"
#include "models/architecture.h"
#include "speculate/drafters/model_drafter.h"
#include "support/files.h"

namespace hunch::test {
namespace {

constexpr int kEncoderLayers = 4;
constexpr uint8_t kBrokenColour = 255;

// A cell is a pixel, and its row is one number, which depends on the tile's last byte.
class MockEncoding final : public ImageEncoding {
 public:
  MockEncoding(const ImageTile& tile, std::function<void()> on_layer) : tile_(tile), on_layer_(std::move(on_layer)) {}

  std::optional<Rows> advance() override {
    on_layer_();
    if (++layers_ < kEncoderLayers) return std::nullopt;
    if (tile_.rgb.back() == kBrokenColour) fail(ErrorKind::io, "the encoder broke");
    Rows rows{1, {}};
    for (int i = 0; i < tile_.width * tile_.height; ++i)
      rows.data.push_back(static_cast<float>(1000 * (tile_.rgb.back() + 1) + i));
    return rows;
  }

 private:
  const ImageTile& tile_;
  std::function<void()> on_layer_;
  int layers_ = 0;
};

class MockEncoder final : public ImageEncoder {
 public:
  explicit MockEncoder(std::function<void()> on_layer) : on_layer_(std::move(on_layer)) {}
  std::unique_ptr<ImageEncoding> start(const ImageTile& tile) override {
    return std::make_unique<MockEncoding>(tile, on_layer_);
  }

 private:
  std::function<void()> on_layer_;
};

// Appends a tile and then the text.
Request& add_tile(Request& request, int width, int height, uint8_t colour, std::string_view text) {
  ImageTile tile{width, height, std::vector<uint8_t>(size_t{3} * width * height)};
  tile.rgb.back() = colour;
  request.images.push_back({static_cast<int>(request.prompt.size()), std::make_shared<ImageTile>(std::move(tile))});
  request.prompt.resize(request.prompt.size() + size_t{1} * width * height, '#');
  std::ranges::copy(bytes(text), std::back_inserter(request.prompt));
  return request;
}

Request text_request(std::string_view text, int tokens = 8) {
  return {.prompt = bytes(text), .sampling = {.temperature = 0}, .max_tokens = tokens};
}

Request about(uint8_t colour, std::string_view before = "look", std::string_view after = "what is it?") {
  Request request = text_request(before);
  return add_tile(request, 8, 5, colour, after);
}

// A pass takes 1 ms, and a layer of the encoder 10.
class Images : public testing::Test {
 protected:
  Scheduler scheduler(const Limits& limits = {.context = 1024, .prefix_bytes = 1 << 20}, int drafts = 0) {
    auto stage = std::make_unique<ScriptedStage>([](const Tokens& path) {
      uint64_t hash = 0;
      for (const Token token : path) hash = mix_bits(hash + token + 1);
      return favouring('a' + static_cast<Token>(hash % 26));
    });
    stage->on_rows = [this](std::span<const Placement> rows) {
      passes.emplace_back(rows.begin(), rows.end());
      now += 1;
    };
    LanguageModel model = scripted_model(std::move(stage));
    model.rewinds = rewinds;
    std::vector<std::unique_ptr<Drafter>> drafters;
    if (drafts > 0) drafters.push_back(std::make_unique<ScriptedDrafter>([](const Query&) { return Tokens{'!'}; }));
    Speculator speculator(std::move(drafters), nullptr, {.nodes = drafts}, [this] { return now; });
    return {std::move(model), byte_table(), std::move(speculator), limits, {}, source()};
  }

  ImageSource source() {
    return {.layout = layout,
            .check = [](const ImageTile&) {},
            .load =
                [this] {
                  if (++loads <= failing_loads) fail(ErrorKind::io, "no room for the encoder");
                  return std::make_unique<MockEncoder>([this] {
                    ++layers;
                    now += 10;
                  });
                }};
  }

  std::string alone(const Request& request) {
    Scheduler fresh = scheduler();
    return generate(fresh, request).text;
  }

  ImageLayout layout{.cell = 1};
  bool rewinds = true;
  int failing_loads = 0;
  int loads = 0;
  int layers = 0;
  double now = 0;
  std::vector<std::vector<Placement>> passes;
};

TEST_F(Images, EachFaultOfARequestIsNamed) {
  Scheduler engine = scheduler();
  const std::pair<std::function<void(Request&)>, std::string> cases[] = {
      {[](Request& r) { r.images[0].position = -1; }, "must start at 0"},
      {[](Request& r) { r.images.push_back(r.images[0]); }, "must start at 44"},
      {[](Request& r) { r.prompt.resize(44); }, "before the last"},
      {[](Request& r) { r.images[0].position = INT32_MAX; }, "before the last"},
      {[](Request& r) { r.images[0].tile = nullptr; }, "has no tile"},
      {[](Request& r) { r.images.resize(ImageQueue::kMaxTiles + 1); }, "4096 tiles"},
      {[](Request& r) { r.prompt_log_probs = true; }, "no log-probabilities"}};
  for (const auto& [spoil, message] : cases) {
    Request request = about(1);
    spoil(request);
    EXPECT_THAT([&] { engine.check(request); }, FailsWith(message));
    EXPECT_THAT([&] { engine.submit(request); }, FailsWith(message));
  }
  EXPECT_THAT([] { ImageQueue({}, 1, 1, {}).check(about(1)); }, FailsWith("cannot see images"));
  layout.is_joint = true;
  EXPECT_THAT([&] { ImageQueue(source(), 1, 39, {}).check(about(1)); }, FailsWith("40 rows in one pass"));
  generate(engine, text_request("text alone"));
  EXPECT_EQ(loads, 0);
}

TEST_F(Images, AnotherPictureNeverHitsAndTheSameOneIsEncodedOnce) {
  for (const bool can_rewind : {true, false}) {
    rewinds = can_rewind;
    Scheduler engine = scheduler();
    const auto expect = [&](const Request& request, int cached, int encoded) {
      const Reply reply = generate(engine, request);
      EXPECT_EQ(reply.text, alone(request));
      EXPECT_EQ(reply.timings.cache_n, cached);
      EXPECT_EQ(reply.timings.encoded_n, encoded);
      return reply.text;
    };
    const std::string first = expect(about(1), 0, 1);
    expect(about(1, "look", "and its colour?"), 44, 0);
    EXPECT_NE(expect(about(2), rewinds ? 4 : 0, 1), first);
    expect(about(1, "see"), 0, 0);
    Request stand_ins = about(1), foreign = about(1);
    stand_ins.images.clear();
    expect(stand_ins, rewinds ? 4 : 0, 0);
    foreign.tenant = "other";
    expect(foreign, 0, 1);
    Request next_turn = about(1, "look", "what is it?" + first + "go on");
    expect(next_turn, 44 + 11 + 7, 0);
  }
}

TEST_F(Images, AMatchProvesAPictureOnlyWithEnoughOfItsKey) {
  Request request = text_request("ab");
  add_tile(add_tile(request, 1, 1, 1, "0123456789"), 8, 1, 2, "?");
  PromptImages images(request.images, layout, 0), other_encoder(request.images, layout, 1);
  images.extend_key(request.prompt);
  other_encoder.extend_key(request.prompt);
  for (int length = 0; length <= std::ssize(request.prompt); ++length)
    EXPECT_EQ(images.proven(length), length > 2 && length < 8 ? 2 : length > 13 && length < 19 ? 13 : length);
  for (int at = 0; at < std::ssize(request.prompt); ++at) {
    const bool is_marked = (at >= 2 && at < 8) || (at >= 13 && at < 21);
    EXPECT_EQ(images.key({})[at] < 0, is_marked) << at;
    EXPECT_EQ(images.key({})[at] != other_encoder.key({})[at], is_marked) << at;
  }
}

TEST_F(Images, ALoneRequestTakesNoMorePassesThanTextAndEncodesATileWhenItIsDue) {
  Request request = text_request("a", 1);
  for (uint8_t colour = 0; colour < 9; ++colour) add_tile(request, 8, 5, colour, "..");
  Scheduler engine = scheduler();
  engine.submit(request);
  while (passes.empty()) engine.step();
  EXPECT_EQ(layers, 3 * kEncoderLayers);
  while (engine.step()) {
  }
  EXPECT_EQ(passes.size(), (request.prompt.size() + kPrefillRows - 1) / kPrefillRows);
  EXPECT_EQ(layers, 9 * kEncoderLayers);
  EXPECT_EQ(loads, 1);
}

TEST_F(Images, AStreamGetsHalfOfTheTimeWhileAPictureIsEncoded) {
  Scheduler engine = scheduler();
  Request stream = text_request("stream", 100);
  std::vector<double> times;
  stream.on_token = [&](const TokenEvent&) { times.push_back(now); };
  engine.submit(stream);
  engine.step();
  const SequenceId id = engine.submit(about(1));
  while (layers < kEncoderLayers) engine.step();
  EXPECT_NEAR(static_cast<double>(times.size()), 10 * (kEncoderLayers - 1), 3);
  while (engine.step()) {
  }
  for (size_t i = 1; i < times.size(); ++i) EXPECT_LE(times[i] - times[i - 1], 11);
  EXPECT_EQ(engine.take_reply(id).value().text, alone(about(1)));
}

TEST_F(Images, TenantsTakeTurnsAtTheEncoder) {
  Scheduler engine = scheduler({.context = 1024, .prefill_rows = 512});
  for (uint8_t colour = 0; colour < 6; ++colour) engine.submit(about(colour));
  Request other = about(9);
  other.tenant = "other";
  int layers_before = 0;
  other.on_token = [&](const TokenEvent&) { layers_before = layers_before == 0 ? layers : layers_before; };
  engine.submit(other);
  while (engine.step()) {
  }
  EXPECT_EQ(layers_before, 2 * kEncoderLayers);
}

TEST_F(Images, ACancelStopsTheEncoderAfterItsLayer) {
  Scheduler engine = scheduler();
  const SequenceId id = engine.submit(about(1));
  engine.step();
  engine.cancel(id);
  EXPECT_FALSE(engine.step());
  EXPECT_EQ(layers, 1);
  EXPECT_EQ(generate(engine, about(2)).text, alone(about(2)));
}

TEST_F(Images, AFailureToLoadOrEncodeEndsOnlyItsRequest) {
  failing_loads = 1;
  Scheduler engine = scheduler();
  std::vector<std::string> errors;
  for (Request request : {about(1), about(kBrokenColour)}) {
    request.on_error = [&](const Error& error) { errors.emplace_back(error.what()); };
    engine.submit(request);
  }
  const Reply reply = generate(engine, about(2));
  EXPECT_EQ(reply.text, alone(about(2)));
  EXPECT_THAT(errors, testing::ElementsAre("no room for the encoder", "the encoder broke"));
}

TEST_F(Images, APauseAtAnyStepChangesNothing) {
  layout.is_joint = true;
  Request request = about(1);
  add_tile(request, 7, 7, 2, "both");
  for (int steps = 1; steps < 16; ++steps) {
    rewinds = steps % 2 == 0;
    Scheduler engine = scheduler({.context = 1024, .prefill_rows = 16});
    const SequenceId id = engine.submit(request);
    for (int step = 0; step < steps; ++step) engine.step();
    engine.share_memory(0, true);
    engine.share_memory(SIZE_MAX, false);
    while (engine.step()) {
    }
    EXPECT_EQ(engine.take_reply(id).value().text, alone(request)) << steps;
  }
}

TEST_F(Images, AJointTileSharesAPassWhichGrowsByOneTileAtMost) {
  layout.is_joint = true;
  for (const int prefill_rows : {1, 7, 50}) {
    passes.clear();
    Scheduler engine = scheduler({.context = 1024, .prefill_rows = prefill_rows});
    for (int i = 0; i < 3; ++i) engine.submit(about(1, std::string(4, static_cast<char>('a' + i))));
    while (engine.step()) {
    }
    int whole_tiles = 0;
    for (const std::vector<Placement>& pass : passes) {
      EXPECT_LE(pass.size(), 3 + prefill_rows + 40);
      for (const Placement& row : pass) {
        EXPECT_EQ(row.ahead, row.position() >= 4 && row.position() < 44 ? 43 - row.position() : 0);
        whole_tiles += row.ahead == 39 ? 1 : 0;
      }
    }
    EXPECT_EQ(whole_tiles, 3);
  }
}

TEST_F(Images, AJointTileThatLeavesNoRoomInAPassGoesAlone) {
  layout.is_joint = true;
  const TokenTable table = byte_table();
  Jobs jobs;
  for (Request request : {about(1, ""), text_request("some other prompt")}) {
    PromptImages images = ImageQueue(source(), 1, 40, {}).take_images(request);
    if (const auto* tile = images.first_unencoded(0)) images.hold_rows(*tile, std::make_shared<Rows>());
    jobs.try_emplace(std::ssize(jobs), request, table, 1024, std::move(images)).first->second.state =
        Job::State::running;
  }
  const auto shares = [&](int max_rows) {
    Batch batch;
    add_prefill(batch, jobs, 8, max_rows);
    std::vector<int> rows(batch.entries.size());
    std::ranges::transform(batch.entries, rows.begin(), &BatchEntry::certain);
    return rows;
  };
  EXPECT_THAT(shares(44), testing::ElementsAre(40, 4));
  EXPECT_THAT(shares(43), testing::ElementsAre(40));
}

// Pictures whose digests begin alike must not share the page that ends just after their start.
TEST_F(Images, APageOnDiskIsNamedByMoreOfATileThanItHolds) {
  const TempDir folder;
  RandomModel{.width = 64, .hidden = 96}.write(folder / "m");
  const gguf::Reader file(folder / "m");
  CpuBackend backend(cpu::kernels_for(best_isa()), 1);
  const LanguageModel model = open_architecture(file)->compile(backend);
  Speculator speculator = no_drafts();
  Archive archive({folder / "cache", 1 << 24, 1, kVocabulary, {}}, model, speculator);
  Tokens key(80, 'a');
  model.read(0, key, 0, 80, 80);
  std::fill(key.begin() + Stretch::kPage - 1, key.end(), -1);
  archive.keep(0, {}, key);
  archive.finish({});
  EXPECT_EQ(archive.restore(1, {}, key, 0, 0, [](int) {}), Stretch::kPage);
  key[Stretch::kPage] = -2;
  EXPECT_EQ(archive.restore(2, {}, key, 0, 0, [](int) {}), 0);
}

// As Qwen3_5Model.get_rope_index of transformers numbers them.
TEST_F(Images, GridPositionsReachTheReplyAndItsDrafts) {
  layout.has_grid_positions = true;
  Request request = text_request("ab", 3);
  add_tile(add_tile(request, 3, 2, 1, "c"), 1, 2, 2, "d");
  Scheduler engine = scheduler({.context = 1024}, 2);
  EXPECT_GT(generate(engine, request).timings.draft_n, 0);
  const std::vector<Offsets> expected = {{0, 0, 0}, {1, 1, 1}, {2, 2, 2}, {2, 2, 3},    {2, 2, 4},
                                         {2, 3, 2}, {2, 3, 3}, {2, 3, 4}, {5, 5, 5},    {6, 6, 6},
                                         {6, 7, 6}, {8, 8, 8}, {9, 9, 9}, {10, 10, 10}, {11, 11, 11}};
  for (const std::vector<Placement>& pass : passes) {
    for (const Placement& row : pass) {
      const int at = row.position();
      EXPECT_TRUE((Offsets{at + row.offsets.time, at + row.offsets.row, at + row.offsets.column} == expected.at(at)))
          << at;
    }
  }
}

TEST_F(Images, ADraftModelReadsOnlyTheText) {
  Tokens read;
  auto stage = std::make_unique<ScriptedStage>([&](const Tokens& path) { return favouring((read = path).back()); });
  ModelDrafter drafter(scripted_model(std::move(stage)), {kVocabulary, 1024, 1});
  const auto text_read = [&](SequenceId id, const Tokens& context) {
    drafter.begin(id, {.prompt = context, .stand_ins = StandIns({{4, 14}})});
    drafter.prefill(id, context, 1000);
    const Query root{id, context, {}};
    drafter.propose({&root, 1});
    return read;
  };
  EXPECT_EQ(text_read(0, bytes("look##########what is it?")), bytes("lookwhat is it?"));
  drafter.fork(0, 1, 16);
  EXPECT_EQ(text_read(1, bytes("look##########who is it?")), bytes("lookwho is it?"));
}

}  // namespace
}  // namespace hunch::test

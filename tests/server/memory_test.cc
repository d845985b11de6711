#include <gmock/gmock.h>

#include <functional>
#include <new>
#include <thread>
#include <vector>

#include "hunch/chat.h"
#include "hunch/error.h"
#include "server/json.h"
#include "server/memory/meter.h"
#include "server/memory/metered_constraint.h"
#include "support/files.h"
#include "support/random_model.h"

namespace hunch::server {
namespace {

TEST(MemoryBudget, LargeReservationsLeaveRoomForSmallOnes) {
  const auto budget = std::make_shared<MemoryBudget>(8000);
  Reservation large(budget), medium(budget), small(budget);
  EXPECT_FALSE(large.try_add(7001));
  EXPECT_TRUE(large.try_add(7000));
  EXPECT_FALSE(medium.try_add(200));
  EXPECT_TRUE(small.try_add(100));
  EXPECT_EQ(budget->borrowed(), 100);
  budget->lend(1000);
  EXPECT_TRUE(medium.try_add(200));
  large.remove(9000);
  EXPECT_EQ(budget->held(), 300);
}

TEST(MemoryBudget, AReservationMayWaitForAnothersMemory) {
  const auto budget = std::make_shared<MemoryBudget>(8000);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(10);
  Reservation first(budget), second(budget);
  EXPECT_FALSE(first.try_add(7001, deadline));  // at once, since it could never fit
  second.add(6000);
  const std::jthread other([&] { second.remove(6000); });
  EXPECT_TRUE(first.try_add(6000, deadline));
}

TEST(MemoryBudget, AReservationDoesNotWaitForWhatItHasTakenOver) {
  const auto budget = std::make_shared<MemoryBudget>(8000);
  Reservation body(budget), request(budget);
  body.add(3000);
  request.take_over(body);
  EXPECT_THAT((std::vector{body.bytes(), request.bytes(), budget->held()}), testing::ElementsAre(0, 3000, 3000));
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(10);
  EXPECT_FALSE(request.try_add(5000, deadline));
  EXPECT_LT(std::chrono::steady_clock::now(), deadline);
}

TEST(Meter, KeepsWhatIsLeftAllocatedAndFailsForGood) {
  const auto budget = std::make_shared<MemoryBudget>(8 << 20);
  Reservation memory(budget);
  std::vector<std::string> texts(4);
  int failures = 0;
  {
    const Meter meter(&memory, Meter::Shortage::fails);
    for (int i = 0; i < 10; ++i) texts[0] = std::string(1 << 20, 'x');
    texts[1] = texts[0];
    std::string().swap(texts[1]);
    {
      const Unmetered unmetered;
      texts[2].resize(16 << 20);
    }
    for (const size_t bytes : {7 << 20, 100}) {
      try {
        texts[3].resize(bytes);
      } catch (const std::bad_alloc&) {
        ++failures;
      }
    }
  }
  EXPECT_EQ(failures, 2);
  EXPECT_NEAR(memory.bytes(), 1 << 20, 8192);
}

// Runs `work` in ever larger budgets until it fits, and returns how often it did not. All memory must come back.
int failures_until_it_fits(size_t step, const std::function<void()>& work) {
  for (int failures = 0;; ++failures) {
    Reservation memory(std::make_shared<MemoryBudget>(failures * step));
    try {
      const Meter meter(&memory, Meter::Shortage::fails);
      work();
      return failures;
    } catch (const std::bad_alloc&) {
      EXPECT_EQ(memory.bytes(), 0) << "in a budget of " << failures * step;
    }
  }
}

TEST(Meter, JsonSurvivesAnyFailure) {
  const auto work = [] {
    const Json read = read_json(R"({"a": [[1, 2, 3], {"b": "a text that is too long to be inline"}, [], {}]})");
    Json built = {{"copy", read}, {"list", Json::array({read, read})}, {"last", 1}};
    built["new"]["deeper"].push_back(write_json(built));
  };
  EXPECT_GT(failures_until_it_fits(16, work), 50);
}

// nlohmann's own destructor would allocate for the long list, at the peak, and so end the process.
TEST(Meter, SchemasAndChatsSurviveAnyFailure) {
  const test::TempDir folder;
  test::RandomModel{.layers = 1}.write(folder / "model.gguf");
  const Model model(folder / "model.gguf");
  const ChatFormat format(model, "{% for m in messages %}{{ m.role }}: {{ m.content }}{% endfor %}");
  const auto schema_with = [](int examples) {
    return write_json({{"properties", {{"a", {{"type", "string"}}}}}, {"examples", std::vector<int>(examples)}});
  };
  const OutputFormat output{OutputFormat::Kind::json_schema, schema_with(16'000)};
  const Chat chat{.messages_json = R"([{"role": "user", "content": "a text that is too long to be inline"}])",
                  .tools_json = R"([{"type": "function", "function": {"name": "f", "strict": true, "parameters": )" +
                                schema_with(100) + "}}]"};
  const std::function<void()> works[] = {
      [&] { constrain(model, output); },
      [&] { format.prepare(chat).parser->feed(R"(<tool_call>{"name": "f", "arguments": {"a": "b"}}</tool_call>)"); }};
  for (const auto& work : works) {
    work();  // which makes what requests share
    EXPECT_GT(failures_until_it_fits(2048, work), 5);
  }
}

// Each place keeps a mebibyte, and its predecessor.
class GrowingConstraint final : public Constraint, public std::enable_shared_from_this<GrowingConstraint> {
 public:
  std::shared_ptr<const Constraint> after(Token /*token*/) const override {
    auto next = std::make_shared<GrowingConstraint>();
    next->before_ = shared_from_this();
    next->state_.resize(1 << 20);
    return next;
  }
  void mask(std::span<float> /*logits*/) const override {}
  std::string forced() const override { return "a"; }

 private:
  std::shared_ptr<const Constraint> before_;
  std::string state_;
};

TEST(MeteredConstraint, EndsAReplyWhoseStatesOutgrowTheBudget) {
  const auto memory = std::make_shared<Reservation>(std::make_shared<MemoryBudget>(8 << 20));
  auto place = metered(std::make_shared<GrowingConstraint>(), memory);
  EXPECT_EQ(place->forced(), "a");
  int steps = 0;
  EXPECT_THROW(for (; steps < 20; ++steps) place = place->after(0), Error);
  EXPECT_EQ(steps, 7);
  place = nullptr;
  EXPECT_EQ(memory->bytes(), 0);
}

}  // namespace
}  // namespace hunch::server
